# `make` builds the model as usual; `make NVTX=1` also makes its clocks NVTX ranges.
# The NVTX headers come with nsys and with the CUDA toolkit.
NVTX_INCLUDE ?= $(wildcard $(dir $(realpath $(PHASEWATCH_NSYS)))nvtx/include /usr/local/cuda/include)

ocean: clocks.F90 ocean.F90 $(if $(NVTX),ranges.o)
	mpif90 -O2 $(if $(NVTX),-DUSE_NVTX) -o $@ $^ -ldl

ranges.o: ranges.c
	$(CC) $(addprefix -I,$(NVTX_INCLUDE)) -c -o $@ $<

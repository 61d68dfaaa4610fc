NVCC ?= nvcc

heat: heat.cu
	$(NVCC) -O2 -std=c++17 $(if $(NVTX),-DUSE_NVTX -ldl) $(NVCCFLAGS) -o $@ $<

streams: streams.cu
	$(NVCC) -O2 -std=c++17 $(NVCCFLAGS) -o $@ $< -ldl

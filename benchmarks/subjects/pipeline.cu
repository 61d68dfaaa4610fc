// The host prepares the next step while the GPU works on this one, and waits only at the end.
#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>

struct Phase {
  explicit Phase(const char* name) { nvtxRangePushA(name); }
  ~Phase() { nvtxRangePop(); }
};

constexpr int kBlocks = 128, kThreads = 128, kSteps = 300;

__device__ void iterate(float* cells, int rounds) {
  float& cell = cells[blockIdx.x * blockDim.x + threadIdx.x];
  float value = cell;
  for (int round = 0; round < rounds; ++round) value = cosf(value);
  cell = value;
}

__global__ void advect(float* cells, int rounds) { iterate(cells, rounds); }
__global__ void diffuse(float* cells, int rounds) { iterate(cells, rounds); }

__attribute__((noinline)) void interpolate_forcing() {
  volatile double forcing = 0;
  for (int term = 0; term < 100000; ++term) forcing = forcing + term;
}

int main() {
  float* cells;
  cudaMalloc(&cells, kBlocks * kThreads * sizeof(float));
  cudaMemset(cells, 0, kBlocks * kThreads * sizeof(float));
  for (int step = 0; step < kSteps; ++step) {
    Phase outer("time step");
    {
      Phase phase("forcing");
      interpolate_forcing();
    }
    {
      Phase phase("advect");
      advect<<<kBlocks, kThreads>>>(cells, 4000);
    }
    Phase phase("diffuse");
    diffuse<<<kBlocks, kThreads>>>(cells, 6000);
  }
  Phase phase("finish");
  return cudaDeviceSynchronize() != cudaSuccess;
}

// Heat spreading on a square plate. `heat N` sweeps the stencil N times a step, to no other effect
// than a slower kernel: the time then shows in "residual", and the finding names "stencil".
#include <cstdio>
#include <cstdlib>
#include <utility>

#include <cuda_runtime.h>
#ifdef USE_NVTX
#include <nvtx3/nvToolsExt.h>
#endif

// A phase lasts as long as this object.
struct Phase {
#ifdef USE_NVTX
  explicit Phase(const char* name) { nvtxRangePushA(name); }
  ~Phase() { nvtxRangePop(); }
#else
  explicit Phase(const char*) {}
  ~Phase() {}
#endif
};

constexpr int kSide = 4096, kCells = kSide * kSide, kSteps = 200, kBlock = 256;

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(status));
  std::exit(1);
}

__global__ void heat_edge(float* a, float* b) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  a[i] = b[i] = i < kSide ? 1.0f : 0.0f;
}

// Volatile, so that the compiler keeps the repeated sweeps.
__global__ void stencil(const volatile float* old, volatile float* next, int sweeps) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, x = i % kSide, y = i / kSide;
  if (x == 0 || y == 0 || x == kSide - 1 || y == kSide - 1) return;
  for (int sweep = 0; sweep < sweeps; ++sweep)
    next[i] = 0.25f * (old[i - 1] + old[i + 1] + old[i - kSide] + old[i + kSide]);
}

__global__ void squared_change(const float* old, const float* next, float* sum) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float change = (next[i] - old[i]) * (next[i] - old[i]);
  for (int lane = 16; lane > 0; lane /= 2) change += __shfl_down_sync(~0u, change, lane);
  if (threadIdx.x % 32 == 0 && change > 0) atomicAdd(sum, change);
}

int main(int argc, char** argv) {
  int sweeps = argc > 1 ? std::atoi(argv[1]) : 1;
  float *old, *next, *sum, residual = 0;
  check(cudaFree(nullptr));  // starts CUDA outside any phase
  {
    Phase phase("set-up");
    check(cudaMalloc(&old, kCells * sizeof(float)));
    check(cudaMalloc(&next, kCells * sizeof(float)));
    check(cudaMalloc(&sum, sizeof(float)));
    heat_edge<<<kCells / kBlock, kBlock>>>(old, next);
  }
  for (int step = 0; step < kSteps; ++step) {
    Phase outer("time step");
    {
      Phase phase("stencil");
      stencil<<<kCells / kBlock, kBlock>>>(old, next, sweeps);
    }
    {
      Phase phase("residual");
      check(cudaMemsetAsync(sum, 0, sizeof(float)));
      squared_change<<<kCells / kBlock, kBlock>>>(old, next, sum);
      check(cudaMemcpy(&residual, sum, sizeof(float), cudaMemcpyDeviceToHost));
    }
    std::swap(old, next);
  }
  check(cudaGetLastError());
  std::printf("residual %g\n", residual);
}

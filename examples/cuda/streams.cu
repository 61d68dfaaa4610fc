// Two kernels that overlap on their own streams, and a CUDA graph. Each argument is one change:
//   serial   both kernels share a stream, so they no longer overlap
//   graph    one kernel of the graph does twice the work
//   gap      the host code between the steps, which no range covers, does twice the work
//   split    "interior" becomes two ranges with the same work, which is no slowdown
#include <cstdio>
#include <set>
#include <string>

#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>

struct Phase {
  explicit Phase(const char* name) { nvtxRangePushA(name); }
  ~Phase() { nvtxRangePop(); }
};

// Few enough blocks that two kernels fit on the GPU side by side.
constexpr int kBlocks = 16, kThreads = 128, kCells = kBlocks * kThreads, kSteps = 100;

__device__ void iterate(float* cells, int rounds) {
  float& cell = cells[blockIdx.x * blockDim.x + threadIdx.x];
  float value = cell;
  for (int round = 0; round < rounds; ++round) value = cosf(value);
  cell = value;
}

__global__ void interior(float* cells, int rounds) { iterate(cells, rounds); }
__global__ void boundary(float* cells, int rounds) { iterate(cells, rounds); }
__global__ void restrict_grid(float* cells, int rounds) { iterate(cells, rounds); }
__global__ void prolong_grid(float* cells, int rounds) { iterate(cells, rounds); }

int main(int argc, char** argv) {
  const std::set<std::string> changes(argv + 1, argv + argc);
  float* cells;
  cudaMalloc(&cells, 2 * kCells * sizeof(float));
  cudaMemset(cells, 0, 2 * kCells * sizeof(float));
  cudaStream_t first, second;
  cudaStreamCreate(&first);
  cudaStreamCreate(&second);
  if (changes.count("serial")) second = first;

  cudaGraph_t graph;
  cudaGraphExec_t smoother;
  cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal);
  restrict_grid<<<kBlocks, kThreads, 0, first>>>(cells, 2000);
  prolong_grid<<<kBlocks, kThreads, 0, first>>>(cells, changes.count("graph") ? 4000 : 2000);
  cudaStreamEndCapture(first, &graph);
  cudaGraphInstantiate(&smoother, graph, 0);

  volatile double forcing = 0;
  const int terms = changes.count("gap") ? 100000 : 50000;
  for (int step = 0; step < kSteps; ++step) {
    for (int term = 0; term < terms; ++term) forcing = forcing + term;
    Phase outer("time step");
    for (const char* half : {"upper half", "lower half"}) {
      Phase phase(changes.count("split") ? half : "interior");
      interior<<<kBlocks, kThreads, 0, first>>>(cells, 4000);
    }
    {
      Phase phase("boundary");
      boundary<<<kBlocks, kThreads, 0, second>>>(cells + kCells, 6000);
    }
    {
      Phase phase("smooth");
      cudaGraphLaunch(smoother, first);
    }
    Phase phase("wait");
    cudaDeviceSynchronize();
  }
  cudaError_t status = cudaGetLastError();
  if (status != cudaSuccess) std::fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(status));
  return status != cudaSuccess;
}

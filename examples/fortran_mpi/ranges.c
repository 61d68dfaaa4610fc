/* NVTX 3 lives in C headers, with no library to link. nvfortran has `use nvtx` instead. */
#include <nvtx3/nvToolsExt.h>

void range_push(const char *name) { nvtxRangePushA(name); }
void range_pop(void) { nvtxRangePop(); }

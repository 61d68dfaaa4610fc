/* A stand-in for libcuda, with one device. It logs "." when queued work is waited for. As in the
   real one, waiting during a graph capture is an error, and ruins the capture. */
#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

static int log_file, queued, capturing, ruined, depth, queued_us;

void launch(int file, int us) { log_file = file, queued = 1, queued_us += us; }

static void *tick(void *unused) {
  for (;;) usleep(5000);
  return unused;
}

/* Like the real one under nsys, it brings a thread that has no name and wakes by itself. */
__attribute__((constructor)) static void start(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, tick, NULL);
}

int cuStreamBeginCapture_v2(void) { return capturing = 1, 0; }
int cuStreamEndCapture(void) { return capturing = 0, ruined ? 901 : 0; }
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuCtxGetCurrent(void **context) { return *context = 0, 0; }
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) { return *active = 1, 0; }
int cuDevicePrimaryCtxRetain(void **context) { return *context = &queued, 0; }
int cuDevicePrimaryCtxRelease_v2(void) { return 0; }
int cuCtxPushCurrent_v2(void) { return depth++, 0; }
int cuCtxPopCurrent_v2(void) { return depth--, 0; }

/* Lets whatever else wants this core have it once. The kernel may ignore a single yield. */
static void give_way(void) {
  struct rusage before, after;
  int tries = 100;
  getrusage(RUSAGE_SELF, &before);
  do sched_yield(), getrusage(RUSAGE_SELF, &after);
  while (after.ru_nivcsw == before.ru_nivcsw && --tries);
}

int cuCtxSynchronize(void) {
  if (!depth) return 201;
  if (capturing) return ruined = 1, 900;
  give_way();
  if (queued_us) usleep(queued_us);
  if (queued) write(log_file, ".", 1);
  return queued = queued_us = 0;
}

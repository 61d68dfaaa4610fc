/* 40 steps of 3 ms of CPU time. Each appends its side's letter to a log that both sides share.
   The arguments are that log, and words that choose how the program behaves. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include <nvtx3/nvToolsExt.h>

static int log_file, items[2];
static char side, *words;

static int is(const char *word) { return strstr(words, word) != NULL; }

static void work(double ms) {
  struct timespec a, b;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &a);
  do clock_gettime(CLOCK_THREAD_CPUTIME_ID, &b);
  while ((b.tv_sec - a.tv_sec) * 1e3 + (b.tv_nsec - a.tv_nsec) / 1e6 < ms);
}

static void *prefetch(void *unused) {
  int us = is("slower") && side == 'b' ? 6000 : 4000;
  for (int item = 0; item < 40; item++) usleep(us), write(items[1], "", 1);
  return unused;
}

static void *spin(void *unused) {
  for (char letter = side + 'A' - 'a';; write(log_file, &letter, 1)) work(0.5);
  return unused;
}

static void *idle(void *unused) { return pause(), unused; }

int main(int argc, char **argv) {
  pthread_t thread;
  cpu_set_t before, after;
  words = argv[argc - 1];
  log_file = open(argv[1], O_WRONLY | O_APPEND | O_CREAT, 0600);
  read(open("side", O_RDONLY), &side, 1);
  pipe(items);
  sched_getaffinity(0, sizeof before, &before);
  if (is("clash") && flock(log_file, LOCK_EX | (is("blocking") ? 0 : LOCK_NB)))
    return puts("the log is locked"), 7;
  if (is("thread")) pthread_create(&thread, NULL, prefetch, NULL);
  if (is("process") && !fork()) _exit(prefetch(NULL) != NULL);
  if (is("spin")) pthread_create(&thread, NULL, spin, NULL);
  if (is("idle")) pthread_create(&thread, NULL, idle, NULL);
  void *cuda = is("cuda") ? dlopen("./libcuda.so.1", RTLD_NOW) : NULL;
  /* As a shared runtime is called, or a static one, which no library can stand in front of. */
  void *scope = is("static") ? cuda : RTLD_DEFAULT;

  nvtxRangePushA("everything");
  int steps = is("short") ? 1 : is("endless") ? 1500 : is("uneven") && side == 'b' ? 60 : 40;
  for (int step = 0; step < steps; step++) {
    char name[20], item;
    if (cuda && step == 5) ((int (*)(void *, int))dlsym(scope, "cuStreamBeginCapture_v2"))(0, 0);
    if (cuda && step == 20 && ((int (*)(void *, void *))dlsym(scope, "cuStreamEndCapture"))(0, 0))
      return 8;
    if (is("crash") && side == 'b' && step == 20) abort();
    if (is("hang") && side == 'b' && step == 20) work(1e6);
    snprintf(name, sizeof name, "step %d", step);
    nvtxRangeId_t id = is("start/end") ? nvtxRangeStartA(name) : nvtxRangePushA(name);
    if (is("thread") || is("process")) read(items[0], &item, 1);
    /* Work would take longer on a busy machine, and then the prefetcher would not set the pace. */
    if (is("slower")) usleep(3000); else work(3);
    write(log_file, &side, 1);
    if (cuda) ((void (*)(int, int))dlsym(cuda, "launch"))(log_file, is("queue") ? 100000 : 0);
    if (is("start/end")) nvtxRangeEnd(id); else nvtxRangePop();
  }
  nvtxRangePop();
  sched_getaffinity(0, sizeof after, &after);
  printf("gated %d\n", getenv("PHASEWATCH_GATE") ? 2 : 1);
  return !CPU_EQUAL(&before, &after);
}

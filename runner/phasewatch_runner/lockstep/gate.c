/* An NVTX injection in front of nsys's. Where a range is about to open and the turn is over, it
   drains the GPU, tells the runner, and waits for the next turn. gate.py is the other end. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>

#define WAIT "phasewatch: the other side's turn" /* marks.WAIT */
#define PREEMPTED "phasewatch: preempted for %lld ns" /* marks.PREEMPTED */
#define TOOL_THREAD "phasewatch tool" /* as in helpers.py */
enum { SHORTEST_DELAY_NS = 200000 }; /* shorter ranges are spared the cost of looking */
enum { NAMES = 4093, HANDLES = 65521, PATIENCE = 3, NOT_FOUND = 500 /* a CUresult */ };

/* The two messages. gate.py explains their fields. */
struct turn { int64_t name, times, ns, not_before, core, freeze, excuse; };
struct stop { int64_t name, times, ns, opened, core, thread, cpu_ns, drain_ns, cuda_error; };

/* What this needs of NVTX's ABI, so that no header has to be found. */
typedef const struct { uint32_t unused[8]; int32_t type; const void *message; } attributes;
enum { CALLBACKS = 1, CORE = 1, CORE2 = 5, ASCII = 1, UNICODE = 2, REGISTERED = 3 };
typedef void (*entry)(void);
struct callbacks { size_t size; int (*table_of)(int module, entry ***table, unsigned *size); };
typedef const struct callbacks *(*exports)(uint32_t id);

static struct {
  uint64_t (*start_ex)(attributes *), (*start_a)(const char *);
  uint64_t (*start_w)(const wchar_t *), (*domain_start)(void *, attributes *);
  void (*end)(uint64_t), (*domain_end)(void *, uint64_t);
  int (*push_ex)(attributes *), (*push_a)(const char *), (*push_w)(const wchar_t *);
  int (*domain_push)(void *, attributes *), (*pop)(void), (*domain_pop)(void *);
  void *(*register_a)(void *, const char *), *(*register_w)(void *, const wchar_t *);
} nsys;

static char *behind;        /* the path of nsys's injection */
static void *driver;        /* libcuda, once the program has loaded it */
static int wanted = -1;     /* the only name at which to hand over, if the user gave one */
static int runner = -1;     /* the socket */
static atomic_bool is_off;
static atomic_int leader;   /* the one thread that hands over */
static atomic_int started, captures; /* open start/end ranges, and graph captures under way */
static _Thread_local int pushed, thread;
static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER; /* guards the next three lines */
static int64_t counts[NAMES], opened, began, edge;
static int shallowest;
static struct turn turn;

/* Names are hashed without their digits, so that "step 1" and "step 2" are one. */

static int hashed(int name, long letter) {
  return letter >= '0' && letter <= '9' ? name : (int)((name * 131L + (letter & 0xff)) % NAMES);
}

static int name_a(const char *text) {
  int name = 0;
  while (text && *text) name = hashed(name, *text++);
  return name;
}

static int name_w(const wchar_t *text) {
  int name = 0;
  while (text && *text) name = hashed(name, *text++);
  return name;
}

static atomic_int *name_of_handle(const void *handle) {
  static struct { _Atomic(const void *) handle; atomic_int name; } known[HANDLES];
  size_t at = (uintptr_t)handle % HANDLES;
  for (int tries = 0; tries < 16; tries++, at = (at + 1) % HANDLES) {
    const void *there = NULL;
    if (atomic_compare_exchange_strong(&known[at].handle, &there, handle) || there == handle) break;
  }
  return &known[at].name;
}

static int name_ex(attributes *range) {
  switch (range ? range->type : 0) {
    case ASCII: return name_a(range->message);
    case UNICODE: return name_w(range->message);
    case REGISTERED: return *name_of_handle(range->message);
    default: return 0;
  }
}

/* CUDA, as far as the program has loaded it. */

struct libraries { size_t count; const char *paths[16]; };

static int note_cuda(struct dl_phdr_info *object, size_t size, void *data) {
  struct libraries *found = data;
  if (size && strstr(object->dlpi_name, "libcuda")) /* libcudart too */
    found->paths[found->count++] = object->dlpi_name;
  return found->count == sizeof found->paths / sizeof *found->paths;
}

/* Python loads libraries privately, where RTLD_NEXT does not look. */
static void *of_cuda(const char *symbol) {
  void *function = dlsym(RTLD_NEXT, symbol);
  struct libraries found = {0};
  dl_iterate_phdr(note_cuda, &found);
  while (!function && found.count) {
    void *library = dlopen(found.paths[--found.count], RTLD_LAZY | RTLD_NOLOAD);
    if (library) function = dlsym(library, symbol);
  }
  return function;
}

/* Synchronising would ruin a graph capture. A statically linked runtime passes by unseen. */
#define COUNTED(symbol, step)                                 \
  int symbol(void *stream, void *other) {                     \
    int (*real)(void *, void *) = of_cuda(#symbol);           \
    int error = real ? real(stream, other) : NOT_FOUND;       \
    if (step > 0 ? !error : captures > 0) captures += step;   \
    return error;                                             \
  }
COUNTED(cudaStreamBeginCapture, 1) COUNTED(cudaStreamBeginCapture_ptsz, 1)
COUNTED(cudaStreamEndCapture, -1) COUNTED(cudaStreamEndCapture_ptsz, -1)
COUNTED(cuStreamBeginCapture_v2, 1) COUNTED(cuStreamEndCapture, -1)

#define CUDA(symbol, types) ((int (*) types)dlsym(driver, #symbol))

/* Waits for the current context and for each device's primary one. Returns CUDA's error. */
static int drain(void) {
  int devices = 0, error = 0;
  unsigned flags;
  void *current = NULL, *primary;
  struct libraries found = {0};
  if (!driver) dl_iterate_phdr(note_cuda, &found); /* dlopen alone would search the disk */
  if (found.count) driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (!driver || CUDA(cuDeviceGetCount, (int *))(&devices)) return 0;
  CUDA(cuCtxGetCurrent, (void **))(&current);
  if (current) error = CUDA(cuCtxSynchronize, (void))();
  for (int device = 0; device < devices && !error; device++) {
    int active = 0;
    CUDA(cuDevicePrimaryCtxGetState, (int, unsigned *, int *))(device, &flags, &active);
    if (!active || CUDA(cuDevicePrimaryCtxRetain, (void **, int))(&primary, device)) continue;
    if (primary != current && !CUDA(cuCtxPushCurrent_v2, (void *))(primary)) {
      error = CUDA(cuCtxSynchronize, (void))();
      CUDA(cuCtxPopCurrent_v2, (void **))(&primary);
    }
    CUDA(cuDevicePrimaryCtxRelease_v2, (int))(device);
  }
  return error;
}

/* The threads of nsys, CUPTI and the driver wake by themselves, and do none of the program's work.
   Some would keep the program's own name, so they all start under one that helpers.py knows. */

static int is_in_tool(struct dl_phdr_info *object, size_t size, void *function) {
  static const char *const tools[] = {"/libToolsInjection", "/libcupti.so", "/libcuda.so"};
  bool is_tool = false;
  for (size_t at = 0; size && at < sizeof tools / sizeof *tools; at++)
    is_tool |= strstr(object->dlpi_name, tools[at]) != NULL;
  for (int at = 0; is_tool && at < object->dlpi_phnum; at++) {
    const ElfW(Phdr) *segment = &object->dlpi_phdr[at];
    if ((uintptr_t)function - object->dlpi_addr - segment->p_vaddr < segment->p_memsz) return true;
  }
  return false;
}

int pthread_create(pthread_t *made, const pthread_attr_t *how, void *(*start)(void *), void *data) {
  static __typeof__(pthread_create) *volatile next;
  char own[16];
  if (!next) next = dlsym(RTLD_NEXT, "pthread_create");
  /* Not dladdr, whose lock is held while a library that starts threads is being loaded. */
  bool renamed = dl_iterate_phdr(is_in_tool, start) && !prctl(PR_GET_NAME, own);
  if (renamed) prctl(PR_SET_NAME, TOOL_THREAD); /* the new thread inherits it */
  int error = next(made, how, start, data);
  if (renamed) prctl(PR_SET_NAME, own);
  return error;
}

/* In Python, a longer comment or path shifts all later blocks of the heap within their cache lines,
   which can make array code 30% slower in every run. So blocks are padded to whole lines. */

extern void Py_Initialize(void) __attribute__((weak));
extern void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);

/* The allocator that the program would have had. dlsym may allocate too, and gets libc's. */
#define NEXT(function) ({                                  \
    static __typeof__(__libc_##function) *volatile next;   \
    if (!next) {                                           \
      next = __libc_##function;                            \
      next = dlsym(RTLD_NEXT, #function);                  \
    }                                                      \
    next; })

enum { LINE = 64, PAGE = 4096 };
/* Two arrays at the same place in their pages are slow together (4K aliasing), and any edit can put
   them there. A gap after each, which every pair draws anew, makes that noise too. */
static size_t gap_after_array;

static size_t padded(size_t size) {
  enum { HEADER = sizeof(size_t), ARRAY = 4 * PAGE };
  if (!Py_Initialize || !size || size > PTRDIFF_MAX) return size;
  if (size >= ARRAY) size += gap_after_array;
  return (size + HEADER + LINE - 1) / LINE * LINE - HEADER;
}

void *malloc(size_t size) { return NEXT(malloc)(padded(size)); }
void *realloc(void *block, size_t size) { return NEXT(realloc)(block, padded(size)); }

void *calloc(size_t count, size_t size) {
  return NEXT(calloc)(1, __builtin_mul_overflow(count, size, &size) ? SIZE_MAX : padded(size));
}

/* Taking turns. */

static int64_t time_of(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

static int64_t now(void) { return time_of(CLOCK_MONOTONIC); }

/* How long this thread was ready to run and had no core, since it last asked. */
static int64_t delay(void) {
  static _Thread_local int file = -1;
  static _Thread_local int64_t before;
  char text[80] = "", *second;
  if (file < 0) file = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
  if (pread(file, text, sizeof text - 1, 0) <= 0 || !(second = strchr(text, ' '))) return 0;
  int64_t more = strtoll(second, NULL, 10) - before;
  before += more;
  return more;
}

/* At each edge of a range: marks the time that other programs have taken since the last. */
static void mark_preemption(void) {
  if (is_off || !turn.excuse || !thread || thread != leader) return;
  int saved = errno;
  int64_t gap = now() - edge, ns = gap > SHORTEST_DELAY_NS ? delay() : 0;
  if (ns > SHORTEST_DELAY_NS / 10) {
    char text[64];
    snprintf(text, sizeof text, PREEMPTED, (long long)(ns < gap ? ns : gap));
    nsys.push_a(text);
    nsys.pop();
  }
  edge += gap;
  errno = saved;
}

static bool join(void) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  const char *name = getenv("PHASEWATCH_GATE");
  if (!name) return false;
  strncpy(address.sun_path + 1, name, sizeof address.sun_path - 2);
  size_t size = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address.sun_path + 1);
  runner = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  return runner >= 0 && !connect(runner, (struct sockaddr *)&address, (socklen_t)size);
}

/* The kernel continues the process group at the runner's next word, and at its death. */
static bool continued_by_socket(void) {
  return !fcntl(runner, F_SETOWN, -getpgrp()) && !fcntl(runner, F_SETSIG, SIGCONT) &&
         !fcntl(runner, F_SETFL, O_ASYNC);
}

static bool exchange(const struct stop *stop) {
  bool freeze = turn.freeze && continued_by_socket();
  ssize_t size;
  if (send(runner, stop, sizeof *stop, MSG_NOSIGNAL) != sizeof *stop) return false;
  if (freeze) kill(0, SIGSTOP);
  do size = recv(runner, &turn, sizeof turn, 0);
  while (size < 0 && errno == EINTR);
  return size == sizeof turn;
}

/* Cores differ in speed, so a turn begins where the last one ended. The thread is not bound. */
static void move_to(size_t core) {
  cpu_set_t allowed, one;
  if (sched_getaffinity(0, sizeof allowed, &allowed) || !CPU_ISSET(core, &allowed)) return;
  CPU_ZERO(&one);
  CPU_SET(core, &one);
  if (!sched_setaffinity(0, sizeof one, &one)) sched_setaffinity(0, sizeof allowed, &allowed);
}

static void hand_over(int name) {
  int64_t before = now();
  delay();
  int error = drain(); /* before the mark, as the side's own time */
  int64_t drain_ns = now() - before - delay(); /* a wait for a core is no work of the GPU's */
  nsys.push_a(WAIT);
  struct stop stop = {name, counts[name], before - began, opened, sched_getcpu(), thread,
                      driver ? 0 : time_of(CLOCK_THREAD_CPUTIME_ID),
                      driver && drain_ns > 0 ? drain_ns : 0, error};
  /* A side that is ahead of the place that it should reach sits this turn out. */
  do is_off = !exchange(&stop);
  while (!is_off && turn.times && counts[turn.name] >= turn.times);
  if (!is_off) move_to((size_t)turn.core);
  delay();
  nsys.pop();
  began = edge = now();
}

static bool is_over(int name, int depth) {
  if (captures || opened < turn.not_before || (wanted >= 0 && name != wanted)) return false;
  if (turn.times && name == turn.name && counts[name] >= turn.times) return true;
  /* Outer ranges are the better places, so each level further in must wait longer. */
  int64_t levels = wanted >= 0 ? 0 : depth - shallowest;
  return now() - began >= turn.ns * (1 + PATIENCE * levels);
}

static void opening(int name) {
  if (is_off) return;
  if (!thread) { /* the main thread leads, or else the first to open a range */
    thread = (int)syscall(SYS_gettid);
    if (!leader || thread == getpid()) leader = thread;
  }
  if (thread != leader || pthread_mutex_trylock(&gate)) return;
  int depth = pushed + started, saved = errno;
  mark_preemption();
  counts[name]++;
  opened++;
  if (depth < shallowest) shallowest = depth;
  if (runner < 0 && !join()) {
    is_off = true;
  } else if (began ? is_over(name, depth) : !captures) {
    hand_over(name);
    shallowest = depth;
  }
  pthread_mutex_unlock(&gate);
  errno = saved;
}

/* NVTX's entry points. */

#define OPENS(type, function, parameters, arguments, name, open) \
  static type function parameters {                              \
    opening(name);                                               \
    open++;                                                      \
    return nsys.function arguments;                              \
  }
OPENS(uint64_t, start_ex, (attributes *a), (a), name_ex(a), started)
OPENS(uint64_t, start_a, (const char *text), (text), name_a(text), started)
OPENS(uint64_t, start_w, (const wchar_t *text), (text), name_w(text), started)
OPENS(uint64_t, domain_start, (void *domain, attributes *a), (domain, a), name_ex(a), started)
OPENS(int, push_ex, (attributes *a), (a), name_ex(a), pushed)
OPENS(int, push_a, (const char *text), (text), name_a(text), pushed)
OPENS(int, push_w, (const wchar_t *text), (text), name_w(text), pushed)
OPENS(int, domain_push, (void *domain, attributes *a), (domain, a), name_ex(a), pushed)

static void ending(void) { mark_preemption(); started--; }
static void popping(void) { mark_preemption(); pushed--; }
static void end(uint64_t id) { ending(); nsys.end(id); }
static void domain_end(void *domain, uint64_t id) { ending(); nsys.domain_end(domain, id); }
static int pop(void) { popping(); return nsys.pop(); }
static int domain_pop(void *domain) { popping(); return nsys.domain_pop(domain); }

static void *registered(void *handle, int name) {
  *name_of_handle(handle) = name;
  return handle;
}

static void *register_a(void *domain, const char *text) {
  return registered(nsys.register_a(domain, text), name_a(text));
}

static void *register_w(void *domain, const wchar_t *text) {
  return registered(nsys.register_w(domain, text), name_w(text));
}

#define WRAP(id, function)                                 \
  if (id < size && table[id] && *table[id]) {              \
    nsys.function = (__typeof__(nsys.function))*table[id]; \
    *table[id] = (entry)function;                          \
  }

static void *of_nsys(const char *symbol) {
  void *library = behind ? dlopen(behind, RTLD_LAZY) : NULL;
  return library ? dlsym(library, symbol) : NULL;
}

/* Each shared object that uses NVTX calls this, with tables of its own. */
int InitializeInjectionNvtx2(exports exported) {
  int (*initialise)(exports) = (int (*)(exports))of_nsys("InitializeInjectionNvtx2");
  if (!initialise || !initialise(exported)) return 0;
  entry **table;
  unsigned size;
  if (exported(CALLBACKS)->table_of(CORE, &table, &size)) {
    WRAP(4, start_ex) WRAP(5, start_a) WRAP(6, start_w) WRAP(7, end)
    WRAP(8, push_ex) WRAP(9, push_a) WRAP(10, push_w) WRAP(11, pop)
  }
  if (exported(CALLBACKS)->table_of(CORE2, &table, &size)) {
    WRAP(2, domain_start) WRAP(3, domain_end) WRAP(4, domain_push) WRAP(5, domain_pop)
    WRAP(10, register_a) WRAP(11, register_w)
  }
  if (!nsys.push_a || !nsys.pop) is_off = true;
  return 1;
}

int InitializeInjectionNvtxExtension(void *module) {
  int (*initialise)(void *) = (int (*)(void *))of_nsys("InitializeInjectionNvtxExtension");
  return initialise ? initialise(module) : 0;
}

static void in_forked_child(void) {
  is_off = true;
  if (runner >= 0) close(runner);
  runner = -1;
}

/* Takes Python's addresses from the pair's seed, and not from the kernel. layout.py says why. */
static void place(const char *seed) {
  enum { HEAP_PAGES = 8191, BLOCK = 63 * PAGE, BLOCKS = 1021 };
  unsigned long draw = strtoul(seed, NULL, 10);
  gap_after_array = draw % (PAGE / LINE) * LINE;
  sbrk((intptr_t)(draw % HEAP_PAGES * PAGE));
  for (unsigned long left = draw % BLOCKS; left; left--) /* one large block would leave the gaps */
    mmap(NULL, BLOCK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  /* The programs that it starts get the kernel's again. */
  personality((unsigned)(personality(0xffffffff) & ~ADDR_NO_RANDOMIZE));
  unsetenv("PHASEWATCH_GATE_SEED");
}

/* nsys sets its variable again at every exec, so this is preloaded to redirect it from inside. */
__attribute__((constructor)) static void step_in_front(void) {
  const char *path = getenv("NVTX_INJECTION64_PATH"), *name = getenv("PHASEWATCH_GATE_RANGE");
  const char *seed = getenv("PHASEWATCH_GATE_SEED");
  Dl_info self;
  if (seed && Py_Initialize) place(seed);
  if (!path || !dladdr(&nsys, &self)) return;
  if (strcmp(path, self.dli_fname)) setenv("PHASEWATCH_GATE_BEHIND", path, 1);
  if (!(path = getenv("PHASEWATCH_GATE_BEHIND")) || !(behind = strdup(path))) return;
  setenv("NVTX_INJECTION64_PATH", self.dli_fname, 1);
  if (name) wanted = name_a(name);
  pthread_atfork(NULL, NULL, in_forked_child);
}

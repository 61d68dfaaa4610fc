/* Five phases of equal sweeps. The file `work` has the number of each one's sweeps a step. */
#include <math.h>
#include <stdio.h>

#include <nvtx3/nvToolsExt.h>

enum { CELLS = 8192, STEPS = 80, PHASES = 5 };
static double u[CELLS], v[CELLS], table[1 << 17];

static void flux(void) {
  for (int i = 1; i < CELLS - 1; i++) v[i] = 0.5 * u[i] + 0.25 * (u[i - 1] + u[i + 1]) / (1 + u[i]);
}

static void equation_of_state(void) {
  for (int i = 0; i < CELLS; i++) v[i] = sqrt(1 + v[i] * v[i]);
}

static void gather(void) {
  for (unsigned i = 0; i < CELLS; i++) v[i] += table[(i * 2654435761u) >> 15];
}

static void limiter(void) {
  for (int i = 1; i < CELLS; i++) v[i] = fmin(v[i], v[i - 1] + 0.1) / 4;
}

static void update(void) {
  for (int i = 0; i < CELLS; i++) u[i] = 0.999 * u[i] + 0.001 * v[i];
}

int main(void) {
  const char *names[] = {"flux", "equation of state", "gather", "limiter", "update"};
  void (*volatile sweep[])(void) = {flux, equation_of_state, gather, limiter, update};
  int sweeps[PHASES];
  FILE *work = fopen("work", "r");
  for (int phase = 0; phase < PHASES; phase++)
    if (!work || fscanf(work, "%d", &sweeps[phase]) != 1) return 1;
  for (int i = 0; i < 1 << 17; i++) table[i] = u[i % CELLS] = 1 + sin(i) / 2;
  nvtxRangePushA("solve");
  for (int step = 0; step < STEPS; step++) {
    nvtxRangePushA("time step");
    for (int phase = 0; phase < PHASES; phase++) {
      nvtxRangePushA(names[phase]);
      for (int done = 0; done < sweeps[phase]; done++) sweep[phase]();
      nvtxRangePop();
    }
    nvtxRangePop();
  }
  nvtxRangePop();
  printf("%g\n", u[1]);
}

// Runs CUDA C on the CPU. Each thread of a block is a coroutine, and blocks run one by one.
//
// A warp runs on until it must wait for the block, and blocks and threads take turns in changing
// orders. So a missing barrier shows, as does one that not all threads reach.

#include <math.h>
#include <setjmp.h>
#include <string.h>
#include <ucontext.h>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static

static struct { unsigned x; } threadIdx, blockIdx, gridDim;

namespace emulator {

constexpr int MOST_THREADS = 256, WARP = 32, STACK_BYTES = 1 << 16;
enum State { READY, AT_WARP, AT_BLOCK, DONE };

static struct Thread {
  jmp_buf resumed;
  State state;
  unsigned exchanges, sent[2];
  char stack[STACK_BYTES];
} threads[MOST_THREADS];
static jmp_buf scheduler;
static void (*kernel)(void**);
static void** arguments;

static void wait(State state) {
  threads[threadIdx.x].state = state;
  if (!_setjmp(threads[threadIdx.x].resumed)) _longjmp(scheduler, 1);
}

static void live() {
  for (;;) wait(DONE), kernel(arguments);
}

static void create(int number) {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = threads[number].stack;
  context.uc_stack.ss_size = STACK_BYTES;
  makecontext(&context, live, 0);
  threadIdx.x = number;
  if (!_setjmp(scheduler)) setcontext(&context);
}

static void resume(int number) {
  threadIdx.x = number;
  if (!_setjmp(scheduler)) _longjmp(threads[number].resumed, 1);
}

// The state that these threads share, or READY if they differ.
static State common(int first, int count) {
  for (int at = first; at < first + count; ++at)
    if (threads[at].state != threads[first].state) return READY;
  return threads[first].state;
}

static bool run_block(int count, int flip) {
  for (int at = 0; at < count; ++at) threads[at].exchanges = 0;
  do {
    for (int warp = 0; warp < count; warp += WARP) do
        for (int at = warp; at < warp + WARP; ++at) resume(at ^ flip);
      while (common((warp ^ flip) / WARP * WARP, WARP) == AT_WARP);
  } while (common(0, count) == AT_BLOCK);
  return common(0, count) == DONE;
}

}  // namespace emulator

// False if the threads of a block did not all reach the same barriers.
extern "C" bool launch(void (*kernel)(void**), void** arguments, int blocks, int threads) {
  static unsigned launches;
  if (!launches++)
    for (int at = 0; at < emulator::MOST_THREADS; ++at) emulator::create(at);
  emulator::kernel = kernel, emulator::arguments = arguments, gridDim.x = blocks;
  for (int at = 0; at < blocks; ++at) {
    blockIdx.x = launches % 2 ? at : blocks - 1 - at;
    if (!emulator::run_block(threads, (launches / 2 + at) % 2 * (threads - 1))) return launches = 0;
  }
  return true;
}

static void __syncthreads() { emulator::wait(emulator::AT_BLOCK); }

static unsigned __shfl_xor_sync(unsigned, unsigned word, int distance) {
  emulator::Thread* own = emulator::threads + threadIdx.x;
  const int turn = own->exchanges++ % 2;
  own->sent[turn] = word;
  emulator::wait(emulator::AT_WARP);
  return emulator::threads[threadIdx.x ^ distance % emulator::WARP].sent[turn];
}

// What CUDA has and C lacks

#define __popcll __builtin_popcountll
#define __umul64hi(x, y) (unsigned long long)((unsigned __int128)(x) * (y) >> 64)

static double normcdf(double x) { return erfc(-x / sqrt(2.0)) / 2; }

static double erfinv(double y) {
  if (!(fabs(y) < 1)) return fabs(y) == 1 ? y * INFINITY : NAN;
  double x = y;
  for (int trip = 0; trip < 50 && y; ++trip) x -= (erf(x) - y) / M_2_SQRTPI * exp(x * x);
  return x;
}

// These two stand for PTX's conversions from and to float16.
static void convert(float& wide, unsigned short bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  wide = exponent ? ldexp(fraction + 1024, exponent - 25) : ldexp(fraction, -24);
  wide = copysign(exponent < 31 ? wide : fraction ? NAN : INFINITY, bits >> 15 ? -1.0 : 1.0);
}

static void convert(unsigned short& bits, double wide) {
  const double size = fabs(wide);
  const int exponent = size >= 0x1p-14 && size < 65520 ? ilogb(size) : -14;
  const double steps = size < 65520 ? rint(ldexp(size, 10 - exponent)) : isnan(size) ? 0x7e00 : 0x7c00;
  bits = (signbit(wide) << 15) + ((exponent + 14) << 10) + int(steps);
}

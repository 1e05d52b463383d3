// What generated kernels call. Types have NumPy's names, and functions NumPy's meaning.

#define DEVICE __device__ __forceinline__

constexpr int THREADS = 256;
constexpr int WARP = 32;

typedef signed char int8;
typedef short int16;
typedef int int32;
typedef long long int64;
typedef unsigned char uint8;
typedef unsigned short uint16;
typedef unsigned int uint32;
typedef unsigned long long uint64;
typedef float float32;
typedef double float64;

struct float16 {
  uint16 bits;
};

template <class T>
struct alignas(2 * sizeof(T)) Complex {
  T real, imag;
};
typedef Complex<float32> complex64;
typedef Complex<float64> complex128;

// Conversions

DEVICE float32 widened(float16 x) {
  float32 wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
}

DEVICE float16 narrowed(float32 x) {
  float16 narrow;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(x));
  return narrow;
}

DEVICE float16 narrowed(float64 x) {
  float16 narrow;
  asm("cvt.rn.f16.f64 %0, %1;" : "=h"(narrow.bits) : "d"(x));
  return narrow;
}

template <class To, class From>
DEVICE To with_bits(From x) {
  To same;
  memcpy(&same, &x, sizeof(To));
  return same;
}

#define INFINITE with_bits<float64>(0x7ff0000000000000ULL)
#define NOT_A_NUMBER with_bits<float64>(0x7ff8000000000000ULL)

// NumPy leaves open what a number out of range gives. These give what it does on x86.
template <class Signed, class T>
DEVICE Signed truncated(T x) {
  const uint64 limit = 1ULL << (8 * sizeof(Signed) - 1);
  return fabs(x) < T(limit) ? Signed(x) : Signed(limit);
}

template <class T>
DEVICE uint64 truncated_to_uint64(T x) {
  return x >= T(0x1p63) ? (x < T(0x1p64) ? uint64(x) : 0) : uint64(truncated<int64>(x));
}

// Integers

DEVICE int order(int64 x, uint64 y) { return x < 0 || uint64(x) < y ? -1 : uint64(x) > y; }
DEVICE int order(uint64 x, int64 y) { return -order(y, x); }

template <class T>
DEVICE uint64 magnitude(T x) {
  return x > 0 ? uint64(x) : -uint64(x);
}

template <class T>
DEVICE bool is_minus_one(T x) {
  return T(-1) < T(1) && x == T(-1);
}

template <class T>
DEVICE T whole_fmod(T x, T y) {
  return y == 0 || is_minus_one(y) ? 0 : x % y;
}

template <class T>
DEVICE T whole_remainder(T x, T y) {
  const T rest = whole_fmod(x, y);
  return rest != 0 && (rest > 0) != (y > 0) ? rest + y : rest;
}

template <class T>
DEVICE T whole_floor_divide(T x, T y) {
  if (y == 0 || is_minus_one(y)) return y == 0 ? 0 : -uint64(x);
  return x / y - (x % y != 0 && (x > 0) != (y > 0));
}

template <class T>
DEVICE uint64 gcd(T x, T y) {
  uint64 a = magnitude(x), b = magnitude(y);
  while (b) {
    const uint64 rest = a % b;
    a = b, b = rest;
  }
  return a;
}

template <class T>
DEVICE uint64 lcm(T x, T y) {
  return x == 0 ? 0 : magnitude(x) / gcd(x, y) * magnitude(y);
}

DEVICE uint64 whole_power(uint64 x, uint64 y) {
  uint64 result = 1;
  for (; y; y >>= 1, x *= x) result *= y & 1 ? x : 1;
  return result;
}

// These two set `failed` where NumPy raises an error.
DEVICE uint64 signed_power(int64 x, int64 y, int32* failed) {
  if (y < 0) *failed = 1;
  return whole_power(x, y);
}

DEVICE int64 bytes_along(int64 position, int64 length, int64 stride, int32* failed) {
  position += position < 0 ? length : 0;
  if (uint64(position) < uint64(length)) return position * stride;
  *failed = 1;
  return 0;
}

// Floats

template <class T>
DEVICE T floored_remainder(T x, T y) {
  const T rest = fmod(x, y);
  if (y == 0) return rest;
  return rest == 0 ? copysign(T(0), y) : (rest < 0) != (y < 0) ? rest + y : rest;
}

template <class T>
DEVICE T floor_divide(T x, T y) {
  if (y == 0) return x / y;
  const T rest = fmod(x, y);
  const T nearly = (x - rest) / y - T(rest != 0 && (rest < 0) != (y < 0));
  if (nearly == 0) return copysign(T(0), x / y);
  return floor(nearly) + T(nearly - floor(nearly) > T(0.5));
}

// CUDA's pow may be two places off, which would show in whole powers such as 5^3.
template <class T>
DEVICE T power(T x, T y) {
  if (y == 2) return x * x;
  if (y == 1) return x;
  if (y == T(0.5) && x > 0) return sqrt(x);
  const float64 near = pow(float64(x), float64(y));
  return y >= 0 && y == rint(y) && x == rint(x) && fabs(near) < 0x1p50 ? rint(near) : near;
}

template <class T>
DEVICE T logaddexp(T x, T y) {
  if (x == y) return x + T(0.6931471805599453);
  return (x > y ? x : y) + log1p(exp(-fabs(x - y)));
}

template <class T>
DEVICE T logaddexp2(T x, T y) {
  if (x == y) return x + 1;
  return (x > y ? x : y) + log1p(exp2(-fabs(x - y))) * T(1.4426950408889634);
}

template <class T>
DEVICE T logit(T x) {
  if (x < T(0.3) || x > T(0.65)) return log(x / (1 - x));
  return log1p(2 * x - 1) - log1p(1 - 2 * x);
}

// Complex numbers

template <class T>
DEVICE Complex<T> operator*(Complex<T> x, Complex<T> y) {
  return {x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real};
}

// Smith's method, as in NumPy.
template <class T>
DEVICE Complex<T> operator/(Complex<T> x, Complex<T> y) {
  if (y.real == 0 && y.imag == 0) return {x.real / T(0), x.imag / T(0)};
  if (fabs(y.real) >= fabs(y.imag)) {
    const T ratio = y.imag / y.real, scale = 1 / (y.real + y.imag * ratio);
    return {(x.real + x.imag * ratio) * scale, (x.imag - x.real * ratio) * scale};
  }
  const T ratio = y.real / y.imag, scale = 1 / (y.imag + y.real * ratio);
  return {(x.real * ratio + x.imag) * scale, (x.imag * ratio - x.real) * scale};
}

template <class T>
DEVICE Complex<T> complex_exp(Complex<T> x) {
  if (x.imag == 0) return {exp(x.real), x.imag};
  if (isinf(x.real) && !isfinite(x.imag))
    return x.real < 0 ? Complex<T>{0, 0} : Complex<T>{x.real, x.imag - x.imag};
  // A large size may overflow where its product with a sine does not.
  const bool is_large = x.real > 80;
  const T size = exp(is_large ? x.real / 2 : x.real), again = is_large ? size : 1;
  return {cos(x.imag) * size * again, sin(x.imag) * size * again};
}

// Reductions

template <class T>
DEVICE T exchanged(T value, int distance) {
  uint32 words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof(T));
  for (uint32& word : words) word = __shfl_xor_sync(0xffffffff, word, distance);
  memcpy(&value, words, sizeof(T));
  return value;
}

DEVICE void* one_for_each_thread() {
  __shared__ complex128 values[THREADS];
  return values;
}

// Joins the values of the threads whose numbers differ only in the bits from FROM up to BELOW.
// The first of those threads gets the result. All threads of the block must call it.
template <int FROM, int BELOW, class T, class Join>
DEVICE T across_lanes(T value, Join join) {
  for (int distance = FROM; distance < BELOW && distance < WARP; distance *= 2)
    value = join(value, exchanged(value, distance));
  if (BELOW > WARP) {
    constexpr int APART = FROM > WARP ? FROM : WARP;
    T* values = (T*)one_for_each_thread();
    __syncthreads();
    values[threadIdx.x] = value;
    __syncthreads();
    if (threadIdx.x % BELOW < APART)
      for (int at = APART; at < BELOW; at += APART) value = join(value, values[threadIdx.x + at]);
  }
  return value;
}

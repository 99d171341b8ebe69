// A user's program, for AddressSanitizer or Valgrind to watch. It asks the tool what it would
// report, and commits no fault, so any report from the tool is Strata's own.
#include <strata/strata.h>

#ifdef STRATA_TEST_VALGRIND
#include <valgrind/memcheck.h>
#else
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming): it is the runtime's.
extern "C" int __asan_address_is_poisoned(const volatile void* address);
#endif

#include <thread>

namespace {

using namespace strata;

#ifdef STRATA_TEST_VALGRIND
/// The bits of a byte that were never written, or nothing if it may not be accessed.
std::optional<uint8_t> undefined_bits(const std::byte* address) {
  uint8_t bits = 0;
  return VALGRIND_GET_VBITS(address, &bits, 1) == 1 ? std::optional(bits) : std::nullopt;
}

bool is_forbidden(const std::byte* address) { return !undefined_bits(address); }
#else
bool is_forbidden(const std::byte* address) { return __asan_address_is_poisoned(address) != 0; }
#endif

int failures = 0;

void require(bool holds, std::string_view what, int64_t bytes) {
  if (!holds) {
    fmt::print(stderr, "{} bytes: expected that {}\n", bytes, what);
    ++failures;
  }
}

void require_exact_bounds(const Tensor& tensor) {
  const std::byte* const first = tensor.raw_data();
  const int64_t bytes = tensor.storage().bytes();
  require(!is_forbidden(first) && !is_forbidden(first + bytes - 1), "its ends may be read", bytes);
  require(is_forbidden(first - 1), "an underrun is seen", bytes);
  require(is_forbidden(first + bytes), "an overrun is seen", bytes);
}

void check_life_of_tensor(int64_t bytes) {
  const std::byte* first = nullptr;
  const std::byte* record = nullptr;
  {
    const Tensor tensor = ones({bytes}, DType::uint8);
    require_exact_bounds(tensor);
    first = tensor.raw_data();
    record = reinterpret_cast<const std::byte*>(&tensor.spec());
  }
  const Tensor next = empty({bytes}, DType::uint8);
  require(is_forbidden(first), "a use of freed elements is seen", bytes);
  require(is_forbidden(record), "a use of a freed tensor's sizes is seen", bytes);
#ifdef STRATA_TEST_VALGRIND
  require(undefined_bits(next.raw_data() + bytes - 1) == 0xFF, "new elements are undefined", bytes);
#endif
}

void check_resize() {
  const Tensor tensor = ones({3}, DType::uint8);
  const std::byte* const before = tensor.raw_data();
  resize_(tensor, {11});
  require_exact_bounds(tensor);
  require(is_forbidden(before), "a pointer from before a resize is stale", 3);
}

void train() {
  manual_seed(0);
  nn::Linear model(5, 3);
  nn::Adam optimizer(model.parameters());
  const Tensor x = randn({7, 5});
  const Tensor labels = randint(0, 3, {7});
  std::vector<float> losses;
  for (int step = 0; step < 3; ++step) {
    optimizer.zero_grad();
    const Tensor loss = nn::CrossEntropyLoss()(gelu(model(x)), labels);
    loss.backward();
    optimizer.step();
    losses.push_back(loss.item<float>());
  }
  if (!(losses.back() < losses.front())) {
    fmt::print(stderr, "the loss went from {} to {}\n", losses.front(), losses.back());
    ++failures;
  }
}

/// Made before main, and in a static build perhaps before Strata's own statics.
const Tensor early = Tensor::allocate(TensorSpec({5}, DType::uint8));

}  // namespace

int main() {
  require_exact_bounds(early);
  set_memory_cache_limit(size_t{1} << 30);  // It must not bring the caches back.
  for (int64_t bytes = 1; bytes <= 130; ++bytes) {
    check_life_of_tensor(bytes);
  }
  for (const int64_t bytes : {2047, 2048, 2049, 4095, 4096, 4097, 100'001, (4 << 20) + 1}) {
    check_life_of_tensor(bytes);
  }
  std::thread(check_life_of_tensor, 24).join();
  check_resize();
  train();
  return failures == 0 ? 0 : 1;
}

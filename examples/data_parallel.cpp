// Data-parallel training: each rank takes its share of every batch, and the ranks average their
// gradients. That gives the model which one process gets from the whole batches, as this checks.
//
//     mpirun -n 2 data_parallel

#include <strata/distributed.h>
#include <strata/strata.h>

using namespace strata;

namespace {

nn::Sequential make_model() {
  return nn::Sequential(nn::Linear(8, 32), nn::Tanh(), nn::Linear(32, 1));
}

}  // namespace

int main() {
  const distributed::World world;

  // Every rank starts from the same seed, and so has the same data in the same order.
  const int64_t share = 16;
  const int64_t batch_size = share * world.size();
  const Tensor inputs = randn({20 * batch_size, 8});
  nn::DataLoader loader(std::pair(inputs, sin(inputs).mean(1, true)),
                        {.batch_size = batch_size, .shuffle = true});

  nn::Sequential model = make_model();
  const distributed::DataParallel parallel(model);
  nn::SGD optimizer(model.parameters(), {.lr = 0.05, .momentum = 0.9});

  nn::Sequential alone = make_model();
  alone.load_state_dict(model.state_dict());
  nn::SGD alone_optimizer(alone.parameters(), optimizer.options(0));

  while (loader.epoch() < 5) {
    Tensor total = zeros({});
    for (const auto& [x, y] : loader) {
      const int64_t start = world.rank() * share;
      const Tensor loss = mse_loss(model(x.narrow(0, start, share)), y.narrow(0, start, share));
      optimizer.zero_grad();
      loss.backward();
      parallel.average_gradients();
      optimizer.step();
      total += loss.detach();

      alone_optimizer.zero_grad();
      mse_loss(alone(x), y).backward();
      alone_optimizer.step();
    }
    // Every rank makes the call, though only one prints.
    const Tensor loss = all_reduce(total / loader.size(), distributed::ReduceOp::mean);
    if (world.rank() == 0) {
      fmt::print("Epoch {}: loss {:.5f}\n", loader.epoch(), loss.item<double>());
    }
  }

  double largest = 0;
  for (const auto& [path, parameter] : model.named_parameters()) {
    largest = std::max(largest, amax(abs(parameter - alone.parameter(path))).item<double>());
  }
  if (world.rank() == 0) {
    fmt::print("{} ranks differ from one process by at most {:.1e}\n", world.size(), largest);
  }
  return largest < 1e-5 ? 0 : 1;
}

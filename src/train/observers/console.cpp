#include <fmt/format.h>

#include "support/progress.hpp"
#include "train/observers/observer.hpp"

namespace trainer {
namespace {

class ConsoleLog final : public EpochObserver {
 public:
  explicit ConsoleLog(int epochs) : epochs_(epochs) {}

  void end_epoch(const EpochSummary& epoch, double seconds_left) override {
    std::string line = fmt::format("Epoch {}/{}  {:.1f} s  {:.1f} img/s  loss {:.4f}  top-1 {:.2f}%",
                                   epoch.epoch, epochs_, epoch.seconds, epoch.train_images / epoch.seconds,
                                   *epoch.train_loss, 100 * *epoch.train_top1);
    if (epoch.val_images) {
      line += fmt::format("  |  val loss {:.4f}  top-1 {:.2f}%  top-5 {:.2f}%", *epoch.val_loss,
                          100 * *epoch.val_top1, 100 * *epoch.val_top5);
    }
    if (epoch.val_class_mean) line += fmt::format("  class mean {:.2f}%", 100 * *epoch.val_class_mean);
    line += fmt::format("  |  lr {:.3g}", epoch.learning_rate);
    if (seconds_left > 0) line += fmt::format("  {} left", format_duration(seconds_left));
    print_line(line);
  }

 private:
  int epochs_;
};

}  // namespace

std::unique_ptr<EpochObserver> make_console_log(int epochs) { return std::make_unique<ConsoleLog>(epochs); }

}  // namespace trainer

#include "data/storage/read_ahead.hpp"

#include <atomic>
#include <latch>
#include <thread>

#include "data/pack.hpp"
#include "data/splits.hpp"

namespace trainer {
namespace {

std::string name_item(std::size_t item) { return std::to_string(item); }

TEST(ReadingAhead, KeepsAReadUnderWayOnEachThread) {
  // No read returns until all have begun.
  std::latch begun(12);
  ReadAhead files({.threads = 12});
  files.start(12, [&](std::size_t item) {
    begun.arrive_and_wait();
    return name_item(item);
  });
  for (std::size_t item = 0; item < 12; ++item) EXPECT_EQ(files.take(item), name_item(item));
}

TEST(ReadingAhead, StopsWhileItsBufferIsFull) {
  std::atomic<int> reads = 0;
  ReadAhead files({.threads = 4, .buffer_bytes = 250});
  files.start(1000, [&](std::size_t) {
    ++reads;
    return std::string(100, 'x');
  });
  for (int taken = 1; taken <= 200; ++taken) {
    files.take(taken - 1);
    ASSERT_LE(reads, taken + 3 + 4);
  }
}

TEST(ReadingAhead, ServesAnItemBeyondAFullBuffer) {
  ReadAhead files({.threads = 1});
  files.start(100, name_item);
  EXPECT_EQ(files.take(99), "99");
  EXPECT_EQ(files.take(0), "0");
}

TEST(ReadingAhead, KeepsAnErrorForItsItemAndDropsItWithTheSequence) {
  for (const int threads : {0, 3}) {
    ReadAhead files({.threads = threads});
    files.start(9,
                [](std::size_t item) { return item % 2 == 1 ? throw InputError("odd") : name_item(item); });
    EXPECT_EQ(files.take(0), "0");
    EXPECT_THROW(files.take(1), InputError);
    files.start(9, name_item);
    for (std::size_t item = 0; item < 9; ++item) EXPECT_EQ(files.take(item), name_item(item));
  }
}

using LoadingAhead = SplitTest;

TEST_F(LoadingAhead, ChangesNoBitEvenWithBadImagesAndAShortLastBatch) {
  const Dataset dataset = make_split(50);
  put("train/b/4.jpg");
  fs::remove(root / "train/c/8.jpg");
  const auto load = [&](int threads, int io_threads) {
    LoaderOptions options = training_options(6, threads);
    options.io_threads = io_threads;
    options.skip_bad_images = true;
    const auto loader = make_loader(dataset, options);
    loader->start({.epoch = 9, .stride = 6, .batches = 8});
    loader->next();
    return inputs(*loader, {.epoch = 1, .first = 12, .stride = 12, .batches = 4});
  };
  const auto expected = load(0, 0);
  ASSERT_EQ(expected.size(), 20);
  for (const int threads : {0, 1, 9}) {
    for (const int io_threads : {1, 2, 40}) EXPECT_EQ(load(threads, io_threads), expected);
  }
}

TEST_F(LoadingAhead, AReadingThreadThatIsRunLateIsNotASlowFileSystem) {
  const std::string slow_to_decode = noise_jpeg(1, 2000, 2000);
  for (const char* name : {"train/a/0.jpg", "train/b/1.jpg"}) put(name, slow_to_decode);
  const Dataset dataset = Dataset::open(root / "train");
  LoaderOptions options = training_options(2, 0);
  options.io_threads = 1;
  options.on_file_read = [](std::size_t, double) {
    std::this_thread::sleep_for(std::chrono::milliseconds(300));
  };
  const auto loader = make_loader(dataset, options);
  inputs(*loader, {.stride = 2, .batches = 1});
  EXPECT_FALSE(loader->is_bound_by_reads());
}

TEST_F(LoadingAhead, APackThatIsCutShortInARunIsNamedAndNotSkipped) {
  write_pack(DatasetSource(make_split(300)), root / "p");
  const Dataset pack = Dataset::open(root / "p");
  fs::resize_file(root / "p", 5000);
  LoaderOptions options = training_options(8);
  options.io_threads = 4;
  options.skip_bad_images = true;
  try {
    inputs(*make_loader(pack, options), {.stride = 8, .batches = 30});
    ADD_FAILURE() << "nothing was thrown";
  } catch (const Error& error) {
    EXPECT_TRUE(std::string(error.what()).starts_with((root / "p").string() + " was cut short"))
        << error.what();
  }
}

}  // namespace
}  // namespace trainer

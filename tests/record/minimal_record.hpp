#pragma once

#include <string>

namespace trainer {

inline constexpr std::string_view minimal = R"({"schema": 1, "command": "train", "status": "completed",
  "config": {"batch_size": 32, "image_size": 64},
  "layout": {"backend": "cpu", "nodes": 2, "ranks": 4, "threads_per_rank": 3, "oversubscribed": false,
             "placement": [{"rank": 0, "local_rank": 0, "host": "nid1", "cpus": "0-1"}]},
  "throughput": {"images_per_second": 51.2},
  "epochs": [{"epoch": 1, "train_loss": 2.3, "train_top1": 0.18, "val_loss": 2.1, "val_top1": 0.24}]})";

inline std::string edited(std::string_view from, std::string_view to, std::string_view original = minimal) {
  std::string text(original);
  return text.replace(text.find(from), from.size(), to);
}

inline std::string with_fields(const std::string& fields) { return edited("{", "{" + fields + ","); }

}  // namespace trainer

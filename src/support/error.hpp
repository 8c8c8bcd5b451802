#pragma once

#include <new>
#include <stdexcept>
#include <string>

namespace trainer {

enum class ExitCode { done = 0, failed = 1, bad_input = 2, stopped_early = 75 };

/// An error whose message is shown to the user unchanged. The message names the cause and then the fix.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, ExitCode code = ExitCode::failed)
      : std::runtime_error(message), code_(code) {}
  ExitCode code() const { return code_; }

 private:
  ExitCode code_;
};

/// A flag or a file that the user gave is wrong.
class InputError : public Error {
 public:
  explicit InputError(const std::string& message) : Error(message, ExitCode::bad_input) {}
};

/// Converts the exception being handled to an Error. Call it only inside a catch block.
inline Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return Error("out of memory; lower --batch-size or give the job more memory");
  } catch (const std::exception& error) {
    return Error(error.what());
  }
}

}  // namespace trainer

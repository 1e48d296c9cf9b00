// The worker that a local server runs for itself.
#pragma once

#include <sys/types.h>

#include <string>

#include "server/dispatcher.h"

namespace hone::server {

// For one thread, which must outlive the process that this starts: the worker dies with it.
class LocalWorker {
 public:
  // The worker writes to this process's standard error, which must be the file `log`.
  LocalWorker(std::string program, std::string address, std::string log, Dispatcher& dispatcher);
  LocalWorker(const LocalWorker&) = delete;
  LocalWorker& operator=(const LocalWorker&) = delete;
  ~LocalWorker();

  // Starts the worker, or replaces one that has died or fallen silent. If it keeps failing to
  // start, tells the dispatcher why and tries less often. Call it on SIGCHLD and now and then.
  void Tend();

 private:
  void Start();
  void End();
  void Mourn(const std::string& how, int failures);
  std::string LastWords() const;

  const std::string program_;
  const std::string address_;
  const std::string log_;
  Dispatcher& dispatcher_;

  pid_t pid_ = 0;
  double started_ = 0;
  off_t log_start_ = 0;
  int false_starts_ = 0;  // In a row.
};

}  // namespace hone::server

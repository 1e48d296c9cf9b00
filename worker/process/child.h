// The worker's children: programs beside its own that answer each request with one reply.
//
// A failure's code says what became of a program, here and in every child:
//   Aborted            its process died
//   DeadlineExceeded   it passed a limit on time
//   ResourceExhausted  it ran out of memory
//   DataLoss           it gave a wrong result
//   OutOfRange         it failed an index check
#pragma once

#include <sys/types.h>

#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "worker/process/channel.h"

namespace hone::worker {

// The worker's end. Use it only on the main thread: a child dies with the thread that started it.
class Child {
 public:
  explicit Child(std::string program) : program_(std::move(program)) {}
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() { Stop(); }

  // Does nothing if it is running, and does not wait for it to be ready. If it cannot be started,
  // Reply says why.
  void Start();

  // Kills it, with its own children.
  void Stop();

  // Starts it if need be.
  void Request(Message request);

  // Readable when Reply would not block; negative if it is not running, when Reply never does.
  int descriptor() const { return socket_.descriptor(); }

  absl::StatusOr<Message> Reply();

 private:
  std::string program_;
  pid_t process_ = 0;
  File socket_;
  absl::Status start_status_;
  int wait_status_ = 0;
};

// The position of a descriptor that is readable or negative; -1 if none is by `deadline`.
int AwaitReadable(absl::Span<const int> descriptors, double deadline);

// Why `who`, which gave this status to waitpid, ended before its time.
absl::Status DeathStatus(const std::string& who, int wait_status);

// The child's end: its main function, which returns when the worker has gone.
void ServeRequests(absl::FunctionRef<absl::StatusOr<Message>(Message&)> answer);

}  // namespace hone::worker

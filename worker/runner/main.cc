// hone-runner: the worker's child that runs generated code. It serves the requests of protocol.h.
#include "worker/process/child.h"
#include "worker/runner/runner.h"

int main() {
  hone::worker::Runner runner;
  hone::worker::ServeRequests(
      [&](hone::worker::Message& request) { return runner.Answer(request); });
}

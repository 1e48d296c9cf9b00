// A worker with no hardware, for tests of the real compiler, dispatcher and database.
#pragma once

#include <functional>
#include <string>
#include <thread>

#include "gmock/gmock.h"
#include "server/dispatcher.h"

namespace hone::server {

MATCHER_P2(FailsWith, code, text, "") {
  *result_listener << arg.status();
  return arg.status().code() == code && arg.status().message().find(text) != std::string::npos;
}

inline auto IsRefused(const std::string& text) {
  return FailsWith(absl::StatusCode::kInvalidArgument, text);
}

v1::Measurement Took(double seconds);
v1::Measurement Failed(v1::Outcome outcome);

// "zen": two cores with AVX2.
v1::Device FakeProcessor();

Wanted Until(const std::stop_token& stop);

// A local worker, which gives `perform` each piece of work and its result to fill in. An old result
// stays in its request, and so is reported again.
std::jthread StartFakeWorker(Dispatcher& dispatcher, const std::string& local_name,
                             const v1::Device& device,
                             std::function<void(const v1::Work&, v1::Result&)> perform);

// Inline or stored.
std::string BytesOf(Dispatcher& dispatcher, const v1::Blob& blob);

}  // namespace hone::server

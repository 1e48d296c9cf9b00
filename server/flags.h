// hone-server's command line.
#pragma once

#include <expected>
#include <string>

#include "server/settings.h"

namespace hone::server {

struct Flags {
  std::string data;
  int ready_fd = -1;
  double idle_seconds = 300;

  std::string listen;  // Empty for a local server, as are the next three.
  std::string certificate;
  std::string key;
  std::string metrics;
  Settings settings;
};

// Or the status to exit with, having printed help or an error.
std::expected<Flags, int> ParseFlags(int argc, char** argv);

}  // namespace hone::server

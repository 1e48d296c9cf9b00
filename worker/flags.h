// hone-worker's command line.
#pragma once

#include <expected>
#include <string>
#include <vector>

namespace hone::worker {

struct Flags {
  bool farm = true;
  std::string address;
  std::string token_file;
  std::string name;
  std::string device_name;
  std::string cores;
  std::vector<std::string> devices;  // Local names; empty for the usual ones.
  bool run_only = false;
};

// Or the status to exit with, having printed help or an error.
std::expected<Flags, int> ParseFlags(int argc, char** argv);

}  // namespace hone::worker

// What the command lines of the server and the worker share.
#pragma once

#include <CLI/CLI.hpp>
#include <iostream>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "access/token.h"
#include "access/values.h"

namespace hone::access {

// For a flag's callback.
inline void Require(const absl::Status& status) {
  if (!status.ok()) throw CLI::ValidationError(std::string(status.message()));
}

inline CLI::Option* AddAddress(CLI::App& app, const char* flag, std::string& value,
                               const char* description) {
  const auto take = [flag, &value](const std::string& text) {
    Require(CheckAddress(flag, value = text));
  };
  return app.add_option_function<std::string>(flag, take, description)->type_name("HOST:PORT");
}

// The status to exit with, if it has printed help or an error.
inline std::optional<int> Parse(CLI::App& app, int argc, char** argv) {
  try {
    app.parse(argc, argv);
    return std::nullopt;
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    std::cerr << "hone: " << error.what() << "\nSee `" << app.get_name() << " --help`.\n";
    return 2;
  }
}

}  // namespace hone::access

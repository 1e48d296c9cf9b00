// The workers that a server knows, and which of them take work. It has no lock or clock of its own.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/reputation.h"

namespace hone::server {

// Where a worker is, or which workers may do a piece of work. There an empty field matches any.
struct Place {
  std::string device;      // A fingerprint.
  std::string local_name;  // Such as "cuda:1", to choose between the like devices of one machine.
  std::string kind;
  bool builds = false;

  bool Admits(const Place& worker) const;
};

struct Worker {
  std::string name;
  Place place;
  int64_t token = 0;
  bool names_device = false;
  bool leaving = false;
  std::vector<std::string> confinement;
};

struct Member : Worker {
  std::string id;
  std::string key;  // The same after it restarts.
  double heard;
};

class Roster {
 public:
  void Hear(const std::string& id, Worker worker, double now);
  void Drop(absl::FunctionRef<bool(const Member&)> leaves);

  // Null if there is none.
  const Member* Find(const std::string& id) const;
  const std::map<std::string, Member>& members() const { return members_; }

  // Not if it is leaving or set aside, or is run-only and no other can build for it.
  bool TakesWork(const Member& member) const;
  int CountTakers(const Place& place) const;

  // The name of the last worker that the device lost; empty if there was none.
  std::string LastOf(const std::string& device) const;

  Reputation reputation;

 private:
  std::map<std::string, Member> members_;
  std::map<std::string, std::string> last_;
};

}  // namespace hone::server

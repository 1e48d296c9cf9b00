// Which workers keep failing. It has no lock or clock of its own.
#pragma once

#include <map>
#include <set>
#include <string>

namespace hone::server {

// A worker is known here by a key that outlives its process.
class Reputation {
 public:
  static constexpr int kMostFaults = 3;
  static constexpr double kFirstRestSeconds = 60;
  static constexpr double kLongestRestSeconds = 3600;

  // Faults with one `cause` count once, so that one bad kernel sets no worker aside. After three in
  // a row the worker rests, and after each further one twice as long. Returns whether it now does.
  bool Blame(const std::string& key, const std::string& cause, std::string reason, double now);

  void Clear(const std::string& key) { files_.erase(key); }

  // Ends the rests that are over, and forgets old faults.
  void Expire(double now);

  // Its last fault; null unless it is set aside.
  const std::string* WhySetAside(const std::string& key) const;

 private:
  struct File {
    std::set<std::string> causes;
    std::string reason;
    bool resting = false;
    double rest_seconds = 0;
    double blamed = 0;
  };

  std::map<std::string, File> files_;
};

}  // namespace hone::server

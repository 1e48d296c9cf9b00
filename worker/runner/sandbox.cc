#include "worker/runner/sandbox.h"

#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <memory>

#include "core/status/macros.h"
#include "worker/process/file.h"
#include "worker/runner/confinement.h"

namespace hone::worker {
namespace {

constexpr int kAllowedCalls[] = {
    // Memory.
    SCMP_SYS(brk), SCMP_SYS(madvise), SCMP_SYS(mmap), SCMP_SYS(mprotect), SCMP_SYS(mremap),
    SCMP_SYS(munmap), SCMP_SYS(getrandom),
    // Threads.
    SCMP_SYS(exit), SCMP_SYS(exit_group), SCMP_SYS(futex), SCMP_SYS(getcpu), SCMP_SYS(getpid),
    SCMP_SYS(gettid), SCMP_SYS(rseq), SCMP_SYS(rt_sigaction), SCMP_SYS(rt_sigprocmask),
    SCMP_SYS(rt_sigreturn), SCMP_SYS(sched_getaffinity), SCMP_SYS(sched_setaffinity),
    SCMP_SYS(sched_yield), SCMP_SYS(set_robust_list),
    // Time.
    SCMP_SYS(clock_gettime), SCMP_SYS(restart_syscall)};

// It covers the time that a library is being loaded, when the filter cannot yet forbid `open`.
absl::Status ForbidFiles() {
  if (!HasLandlock()) return absl::OkStatus();
  const landlock_ruleset_attr everything = {(LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1};
  const File rules(
      static_cast<int>(syscall(SYS_landlock_create_ruleset, &everything, sizeof(everything), 0)));
  if (syscall(SYS_landlock_restrict_self, rules.descriptor(), 0) == 0) return absl::OkStatus();
  return SystemError("giving up files");
}

using Rules = std::unique_ptr<void, void (*)(void*)>;

}  // namespace

absl::Status ForbidNetwork() {
  if (!HasSeccomp()) return absl::OkStatus();
  const Rules rules(seccomp_init(SCMP_ACT_ALLOW), seccomp_release);
  seccomp_attr_set(rules.get(), SCMP_FLTATR_CTL_SSB, 1);
  for (const int call : {SCMP_SYS(io_uring_setup), SCMP_SYS(pidfd_getfd), SCMP_SYS(ptrace),
                         SCMP_SYS(process_vm_readv), SCMP_SYS(process_vm_writev)}) {
    seccomp_rule_add(rules.get(), SCMP_ACT_ERRNO(EPERM), call, 0);
  }
  const auto forbid = [&](scmp_compare relation, scmp_datum_t family) {
    const scmp_arg_cmp test = {0, relation, family, 0};
    seccomp_rule_add_array(rules.get(), SCMP_ACT_ERRNO(EACCES), SCMP_SYS(socket), 1, &test);
  };
  for (int family = AF_UNIX + 1; family < AF_NETLINK; ++family) forbid(SCMP_CMP_EQ, family);
  forbid(SCMP_CMP_GT, AF_NETLINK);
  if (seccomp_load(rules.get()) == 0) return absl::OkStatus();
  return absl::InternalError("cannot load the seccomp filter against the network");
}

absl::StatusOr<Sandbox> Sandbox::Create() {
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  HONE_RETURN_IF_ERROR(ForbidFiles());
  if (!HasSeccomp()) return Sandbox();
  const Rules rules(seccomp_init(SCMP_ACT_KILL_PROCESS), seccomp_release);
  for (const int call : kAllowedCalls) seccomp_rule_add(rules.get(), SCMP_ACT_ALLOW, call, 0);
  // A filter cannot see clone3's flags. This error makes the C library use clone.
  seccomp_rule_add(rules.get(), SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);
  const scmp_arg_cmp makes_a_thread = {0, SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD};
  seccomp_rule_add_array(rules.get(), SCMP_ACT_ALLOW, SCMP_SYS(clone), 1, &makes_a_thread);

  // Compiled once, for every trial to load.
  HONE_ASSIGN_OR_RETURN(const File compiled, File::InMemory());
  if (seccomp_export_bpf(rules.get(), compiled.descriptor()) != 0) {
    return absl::InternalError("cannot make the sandbox's seccomp filter");
  }
  Sandbox sandbox;
  sandbox.filter_.resize(compiled.size() / sizeof(sock_filter));
  HONE_RETURN_IF_ERROR(compiled.ReadInto(sandbox.filter_.data(), 0, compiled.size()));
  return sandbox;
}

absl::Status Sandbox::Enter() const {
  prctl(PR_SET_DUMPABLE, 0);
  if (filter_.empty()) return absl::OkStatus();
  const sock_fprog program = {static_cast<uint16_t>(filter_.size()),
                              const_cast<sock_filter*>(filter_.data())};
  // Without the flag, older kernels turn off speculative stores, and times would differ from an
  // application's.
  if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program) !=
      0) {
    return SystemError("entering the sandbox");
  }
  return absl::OkStatus();
}

}  // namespace hone::worker

#include "server/metrics.h"

#include <microhttpd.h>
#include <netdb.h>
#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <map>
#include <string_view>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "server/queries.h"

namespace hone::server {
namespace {

using prometheus::MetricFamily;
using prometheus::MetricType;

constexpr unsigned kSilenceSeconds = 10;
constexpr unsigned kMostConnections = 64;

void Add(MetricFamily& family, double value,
         std::vector<prometheus::ClientMetric::Label> labels = {}) {
  prometheus::ClientMetric& metric = family.metric.emplace_back();
  metric.label = std::move(labels);
  metric.counter.value = metric.gauge.value = value;
}

std::vector<MetricFamily> Collect(const Parts& parts) {
  MetricFamily workers{"hone_workers", "Workers, by device and state.", MetricType::Gauge};
  MetricFamily queue{"hone_queue", "Pieces of work that wait for a device.", MetricType::Gauge};
  const Call call{parts.database, parts.dispatcher, Caller::Local(), absl::OkStatus};
  const auto listed = ListDevices(call, {}).value_or(v1::ListDevicesResponse());
  for (const v1::DeviceStatus& device : listed.devices()) {
    std::map<std::string, int> counts = {
        {"idle", 0}, {"busy", 0}, {"draining", 0}, {"set_aside", 0}};
    for (const v1::WorkerStatus& worker : device.worker_list()) ++counts[worker.state()];
    for (const auto& [state, count] : counts) {
      Add(workers, count, {{"device", device.name()}, {"state", state}});
    }
    Add(queue, device.queue(), {{"device", device.name()}});
  }

  Jobs::Totals totals = parts.jobs.totals();
  MetricFamily running{"hone_jobs_running", "Jobs that have not ended.", MetricType::Gauge};
  Add(running, totals.running);
  MetricFamily ended{"hone_jobs_ended_total", "Jobs, by how they ended.", MetricType::Counter};
  for (const char* state : {"done", "failed", "cancelled"}) {
    Add(ended, totals.ended[state], {{"state", state}});
  }
  MetricFamily trials{"hone_trials_total", "Trials that were stored.", MetricType::Counter};
  Add(trials, totals.trials);
  MetricFamily lost{"hone_lost_leases_total", "Work whose worker was lost.", MetricType::Counter};
  Add(lost, parts.dispatcher.lost_leases());
  MetricFamily refused{"hone_refused_tokens_total",
                       "Calls with no token, or an unknown or revoked one.", MetricType::Counter};
  Add(refused, parts.tokens.refusals());
  return {workers, queue, running, ended, trials, lost, refused};
}

MHD_Result Reply(MHD_Connection* connection, unsigned code, std::string text) {
  MHD_Response* response =
      MHD_create_response_from_buffer(text.size(), text.data(), MHD_RESPMEM_MUST_COPY);
  const absl::Cleanup destroy = [&] { MHD_destroy_response(response); };
  MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, "text/plain; version=0.0.4");
  return MHD_queue_response(connection, code, response);
}

MHD_Result Answer(void* context, MHD_Connection* connection, const char* path,
                  const char* /*method*/, const char* /*version*/, const char* /*upload*/,
                  size_t* /*upload_size*/, void** /*state*/) {
  const Parts& parts = *static_cast<const Parts*>(context);
  const absl::StatusOr<const Caller*> caller = parts.tokens.Authenticate(absl::NullSafeStringView(
      MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_AUTHORIZATION)));
  if (!caller.ok()) {
    return Reply(connection, MHD_HTTP_UNAUTHORIZED, absl::StrCat(caller.status().message(), "\n"));
  }
  if (!(*caller)->Has(Role::kReader)) {
    return Reply(connection, MHD_HTTP_FORBIDDEN, "that takes a token that may read\n");
  }
  if (path != std::string_view("/metrics")) {
    return Reply(connection, MHD_HTTP_NOT_FOUND, "see /metrics\n");
  }
  return Reply(connection, MHD_HTTP_OK, prometheus::TextSerializer().Serialize(Collect(parts)));
}

}  // namespace

Metrics::Metrics(MHD_Daemon* daemon) : daemon_(daemon, MHD_stop_daemon) {}

// Not prometheus-cpp's own server: Debian's build of that crashes on any TLS connection.
absl::StatusOr<Metrics> Metrics::Start(const std::string& address, const Identity& identity,
                                       const Parts& parts) {
  const size_t colon = address.rfind(':');
  const std::string host =
      address.starts_with('[') ? address.substr(1, colon - 2) : address.substr(0, colon);
  addrinfo* found = nullptr;
  MHD_Daemon* daemon = nullptr;
  if (getaddrinfo(host.c_str(), &address[colon + 1], nullptr, &found) == 0) {
    const unsigned family = found->ai_family == AF_INET6 ? MHD_USE_DUAL_STACK : 0;
    daemon = MHD_start_daemon(MHD_USE_TLS | MHD_USE_AUTO_INTERNAL_THREAD | family, 0, nullptr,
                              nullptr, Answer, const_cast<Parts*>(&parts), MHD_OPTION_SOCK_ADDR,
                              found->ai_addr, MHD_OPTION_HTTPS_MEM_KEY, identity.key.c_str(),
                              MHD_OPTION_HTTPS_MEM_CERT, identity.chain.c_str(),
                              MHD_OPTION_HTTPS_PRIORITIES, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1",
                              MHD_OPTION_CONNECTION_TIMEOUT, kSilenceSeconds,
                              MHD_OPTION_CONNECTION_LIMIT, kMostConnections, MHD_OPTION_END);
    freeaddrinfo(found);
  }
  if (daemon != nullptr) return Metrics(daemon);
  return absl::InternalError(
      absl::StrCat("cannot serve metrics on ", address,
                   ": the port is taken, or the address is not this machine's"));
}

int Metrics::port() const {
  return MHD_get_daemon_info(daemon_.get(), MHD_DAEMON_INFO_BIND_PORT)->port;
}

}  // namespace hone::server

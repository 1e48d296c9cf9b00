#include "client/command_line/page.h"

#include <algorithm>
#include <format>
#include <map>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/command_line/chart.h"
#include "client/command_line/page_style.h"
#include "client/command_line/profile.h"
#include "client/command_line/report.h"
#include "client/command_line/text.h"

namespace hone::command_line {
namespace {

using Pairs = std::vector<std::pair<std::string, std::string>>;

std::string Element(const char* tag, const std::string& text) {
  return std::format("<{0}>{1}</{0}>\n", tag, Escaped(text));
}

std::string Row(const char* tag, const std::vector<std::string>& cells) {
  std::string text = "<tr>";
  for (const std::string& cell : cells) text += Element(tag, cell);
  return text + "</tr>\n";
}

std::string Plain(double value) { return std::format("{:g}", value); }

// `key` has the style and the meaning of each colour.
std::string Figure(const Chart& chart, const Pairs& key) {
  std::string text = "<p class=key>";
  for (const auto& [style, meaning] : key)
    text += std::format(R"(<span class="{}">{}</span>)", Escaped(style), Escaped(meaning));
  return absl::StrCat(text, "</p>\n<figure>", chart.Finish(), "</figure>\n");
}

Axis TimeAxis(const std::vector<double>& times) {
  const auto [least, most] = std::ranges::minmax(times);
  return {"One call", least, most, true, Time};
}

std::string Heading(const v1::GetReportResponse& report) {
  const v1::Record& best = report.best();
  Pairs figures = {{"Best", Time(best.seconds())},
                   {"Its rate", Rate(report.operations(), report.bytes(), best.seconds())}};
  if (report.has_default_seconds()) {
    figures.emplace_back("Default", Time(report.default_seconds()));
    figures.emplace_back("Gain", std::format("{:.2f}×", report.default_seconds() / best.seconds()));
  }
  std::string text = absl::StrCat(
      Element("h1", best.kernel()),
      Element("p", std::format("{} on {}{}. Job {}.",
                               DimsText(best).empty() ? "Tuned" : DimsText(best), best.device(),
                               ConditionsText(best.threads(), best.cache()), report.job())),
      best.ranges().empty() ? ""
                            : Element("p", "Times are geometric means over sizes in the ranges."),
      "<dl>");
  for (const auto& [name, value] : figures)
    absl::StrAppend(&text, "<div>", Element("dt", name), Element("dd", value), "</div>");
  return text + "</dl>\n";
}

std::string Kernels(const v1::GetReportResponse& report) {
  constexpr int kMostNodes = 20;
  std::string text;
  for (const auto& cells : ProfileRows(report.kernels(), kMostNodes))
    text += Row(text.empty() ? "th" : "td", cells);
  return absl::StrCat(
      Element("p", AreOfAModel(report.kernels())
                       ? "Each has the time of its best record, and the nodes of its first call."
                       : "Each serves a part of the ranges, and has the time of its best record."),
      "<figure><table class=kernels>", text, "</table></figure>\n");
}

std::string BestSoFar(const v1::GetReportResponse& report) {
  std::vector<Spot> steps;
  double now = 0;
  for (const v1::Record& trial : report.trials()) {
    now = std::max(now, trial.elapsed_seconds());
    if (!trial.has_seconds() || (!steps.empty() && trial.seconds() >= steps.back().y)) continue;
    if (!steps.empty()) steps.push_back({now, steps.back().y});
    steps.push_back({now, trial.seconds()});
  }
  if (steps.empty() || now == 0)
    return Element("p", "This job's records do not say when they were made.");
  steps.push_back({now, steps.back().y});
  std::vector<double> times = {steps.front().y, steps.back().y};
  if (report.has_default_seconds()) times.push_back(report.default_seconds());
  Chart chart("The best time so far, as tuning goes on",
              {"Seconds of tuning", 0, now, false, Plain}, TimeAxis(times));
  Pairs key = {{"best", "the best so far"}};
  if (report.has_default_seconds()) {
    chart.AddLine({{0, report.default_seconds()}, {now, report.default_seconds()}}, "default");
    key.emplace_back("default", "the default");
  }
  chart.AddLine(steps, "best");
  return Element("p",
                 "Trials are timed briefly, so a lucky one may lie below the winner of the final "
                 "timing.") +
         Figure(chart, key);
}

std::string Trials(const v1::GetReportResponse& report) {
  std::vector<double> times = {report.best().seconds()};
  std::map<std::string, int> outcomes;
  for (const v1::Record& trial : report.trials()) {
    if (trial.has_seconds()) times.push_back(trial.seconds());
    ++outcomes[trial.outcome()];
  }
  const auto whole = [](double tick) { return tick == std::round(tick) ? Plain(tick) : ""; };
  Chart chart("Each trial's time and outcome",
              {"Trial", 0, 1.0 * report.trials_size(), false, whole}, TimeAxis(times));
  for (const auto& [index, trial] : std::views::enumerate(report.trials())) {
    const std::string tip = std::format("Record {}: {}", trial.id(), trial.outcome());
    if (trial.has_seconds()) {
      chart.AddDot({index + 1.0, trial.seconds()}, trial.outcome(),
                   tip + ", " + Time(trial.seconds()));
    } else {
      chart.AddMark(index + 1.0, trial.outcome(), tip);
    }
  }
  Pairs key;
  for (const auto& [outcome, count] : outcomes)
    key.emplace_back(outcome, absl::StrCat(count, " ", outcome));
  return Element("p",
                 "A slow trial was right, and dropped early. One with no time is marked above the "
                 "plot.") +
         Figure(chart, key);
}

std::string Roofline(const v1::GetReportResponse& report) {
  if (report.operations() <= 0) return Element("p", "It does no arithmetic.");
  const double intensity = report.operations() / report.bytes();
  const auto at = [&](double seconds) {
    return Spot{intensity, report.operations() / seconds / 1e9};
  };
  const Spot best = at(report.best().seconds());
  const Spot first = report.has_default_seconds() ? at(report.default_seconds()) : best;
  const bool has_roofs = report.has_product_rate();
  const Spot ridge =
      has_roofs ? Spot{report.product_rate() / report.copy_rate(), report.product_rate() / 1e9}
                : best;
  const double left = std::min(ridge.x, intensity) / 4;
  const double right = std::max(ridge.x, intensity) * 4;
  const Spot foot = {left, ridge.y * left / ridge.x};
  const auto [least, most] = std::minmax({best.y, first.y, ridge.y, foot.y});
  Chart chart("The kernel's rate against the device's",
              {"Operations for each byte of the tensors", left, right, true, Plain},
              {"GFLOP/s", least, most, true, Plain});
  Pairs key = {{"best", "the best"}};
  if (report.has_default_seconds()) {
    chart.AddDot(first, "default", "The default");
    key.emplace_back("default", "the default");
  }
  if (has_roofs) {
    chart.AddLine({foot, ridge, {right, ridge.y}}, "roof");
    key.emplace_back("roof", "the roof");
  }
  chart.AddDot(best, "best", "The best");
  return Element(
             "p",
             has_roofs
                 ? std::format(
                       "The roof was timed for this page: {:.0f} GB/s for a copy of as many "
                       "bytes, and {:.0f} GFLOP/s for an untuned f32 matrix product. Narrower "
                       "types and Winograd's algorithm can pass it, and a busy machine lowers it.",
                       report.copy_rate() / 1e9, ridge.y)
                 : "The roof could not be timed: " + report.untimed_reason()) +
         Figure(chart, key);
}

std::string Devices(const v1::GetReportResponse& report) {
  std::vector<v1::Record> bests(report.bests().begin(), report.bests().end());
  std::ranges::sort(bests, {}, &v1::Record::seconds);
  std::string text = Row("th", {"Device", "Threads", "Timed with", "Best", "Rate", "Record"});
  for (const v1::Record& best : bests) {
    text += Row("td", {best.device(), best.threads() > 0 ? absl::StrCat(best.threads()) : "",
                       absl::StrCat(best.cache(), " cache", best.direct() ? ", --direct" : "",
                                    best.timing().empty() ? "" : ", given inputs"),
                       Time(best.seconds()),
                       Rate(report.operations(), report.bytes(), best.seconds()), best.id()});
  }
  return absl::StrCat("<figure><table>", text, "</table></figure>\n");
}

std::string Section(const char* title, const std::string& content) {
  return Element("h2", title) + content;
}

// A model's trials are those of its kernels, and an open kernel's those of its parts, whose times
// no one chart could compare.
std::string Search(const v1::GetReportResponse& report) {
  if (!report.kernels().empty())
    return Section(AreOfAModel(report.kernels()) ? "Its kernels" : "Its schedules",
                   Kernels(report));
  return Section("The best so far", BestSoFar(report)) + Section("Every trial", Trials(report));
}

}  // namespace

std::string Page(const v1::GetReportResponse& report) {
  const v1::Record& best = report.best();
  return absl::StrCat(
      "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n"
      "<meta name=viewport content=\"width=device-width, initial-scale=1\">\n",
      Element("title", std::format("{} on {}", best.kernel(), best.device())), "<style>",
      kPageStyle, "</style>\n", Heading(report), Search(report),
      Section("Roofline", Roofline(report)), Section("Across devices", Devices(report)),
      Section("The winning schedule",
              Element("p", std::format("Record {}, from job {}.", best.id(), best.job())) +
                  Element("pre", best.schedule())),
      report.loops().empty() ? "" : Section("Its loops", Element("pre", report.loops())),
      "</html>\n");
}

}  // namespace hone::command_line

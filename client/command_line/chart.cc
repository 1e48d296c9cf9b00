#include "client/command_line/chart.h"

#include <algorithm>
#include <cmath>
#include <format>

#include "absl/strings/str_replace.h"

namespace hone::command_line {
namespace {

constexpr double kWidth = 760;
constexpr double kHeight = 300;
constexpr double kLeft = 84;
constexpr double kRight = kWidth - 24;
constexpr double kTop = 26;
constexpr double kBottom = kHeight - 44;
constexpr int kTicks = 5;

Axis Widened(Axis axis) {
  if (axis.logarithmic) {
    const double margin = std::pow(axis.most / axis.least, 0.04) * 1.03;
    axis.least /= margin;
    axis.most *= margin;
  } else {
    axis.most =
        axis.most > axis.least ? axis.most + 0.02 * (axis.most - axis.least) : axis.least + 1;
  }
  return axis;
}

double Share(const Axis& axis, double value) {
  if (axis.logarithmic) return std::log(value / axis.least) / std::log(axis.most / axis.least);
  return (value - axis.least) / (axis.most - axis.least);
}

// Round values: 1, 2 or 5 times a power of ten, or multiples of one where the axis is short.
std::vector<double> Ticks(const Axis& axis) {
  std::vector<double> ticks;
  const double span = axis.most / axis.least;
  if (axis.logarithmic && span > 8) {
    for (int power = std::floor(std::log10(axis.least)); power <= std::log10(axis.most); ++power) {
      for (const int digit : {1, 2, 5}) {
        const double tick = digit * std::pow(10, power);
        if (tick >= axis.least && tick <= axis.most && (digit == 1 || span < 500))
          ticks.push_back(tick);
      }
    }
    return ticks;
  }
  const double rough = (axis.most - axis.least) / kTicks;
  const double decade = std::pow(10, std::floor(std::log10(rough)));
  const double step = decade * (rough > 5 * decade ? 10 : rough > 2 * decade ? 5 : 2);
  for (int64_t n = std::ceil(axis.least / step); n * step <= axis.most; ++n)
    ticks.push_back(n * step);
  return ticks;
}

}  // namespace

std::string Escaped(const std::string& text) {
  return absl::StrReplaceAll(text,
                             {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

Chart::Chart(const std::string& description, Axis across, Axis up)
    : across_(Widened(std::move(across))), up_(Widened(std::move(up))) {
  text_ = std::format(R"(<svg viewBox="0 0 {} {}" role="img" aria-label="{}">)", kWidth, kHeight,
                      Escaped(description));
  const auto write = [&](double x, double y, const char* anchor, const std::string& words) {
    text_ += std::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor,
                         Escaped(words));
  };
  for (const double tick : Ticks(across_)) {
    AddLine({{tick, up_.least}, {tick, up_.most}}, "grid");
    write(X(tick), kBottom + 17, "middle", across_.label(tick));
  }
  for (const double tick : Ticks(up_)) {
    AddLine({{across_.least, tick}, {across_.most, tick}}, "grid");
    write(kLeft - 8, Y(tick) + 4, "end", up_.label(tick));
  }
  AddLine({{across_.least, up_.most}, {across_.least, up_.least}, {across_.most, up_.least}},
          "axis");
  write((kLeft + kRight) / 2, kHeight - 6, "middle", across_.title);
  write(kLeft - 8, 12, "end", up_.title);
}

double Chart::X(double value) const { return std::lerp(kLeft, kRight, Share(across_, value)); }
double Chart::Y(double value) const { return std::lerp(kBottom, kTop, Share(up_, value)); }

void Chart::AddLine(const std::vector<Spot>& spots, const std::string& style) {
  text_ += std::format(R"(<polyline class="{}" points=")", Escaped(style));
  for (const auto [x, y] : spots) text_ += std::format("{:.1f},{:.1f} ", X(x), Y(y));
  text_ += "\"/>\n";
}

void Chart::AddDot(Spot spot, const std::string& style, const std::string& tip) {
  text_ +=
      std::format(R"(<circle class="{}" cx="{:.1f}" cy="{:.1f}" r="3"><title>{}</title></circle>)",
                  Escaped(style), X(spot.x), Y(spot.y), Escaped(tip));
}

void Chart::AddMark(double x, const std::string& style, const std::string& tip) {
  text_ += std::format(
      R"(<rect class="{}" x="{:.1f}" y="6" width="3" height="12"><title>{}</title></rect>)",
      Escaped(style), X(x) - 1.5, Escaped(tip));
}

}  // namespace hone::command_line

// A chart as SVG, for a page whose style sheet gives the classes their colours.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace hone::command_line {

// Text as it stands in HTML, within an element or an attribute.
std::string Escaped(const std::string& text);

struct Axis {
  std::string title;
  double least;
  double most;
  bool logarithmic = false;
  std::function<std::string(double)> label;
};

struct Spot {
  double x;
  double y;
};

class Chart {
 public:
  // Each axis gains a margin. A logarithmic one takes only positive values.
  Chart(const std::string& description, Axis across, Axis up);

  void AddLine(const std::vector<Spot>& spots, const std::string& style);
  void AddDot(Spot spot, const std::string& style, const std::string& tip);
  // On a strip above the plot, for what has no height.
  void AddMark(double x, const std::string& style, const std::string& tip);

  std::string Finish() const { return text_ + "</svg>\n"; }

 private:
  double X(double value) const;
  double Y(double value) const;

  Axis across_;
  Axis up_;
  std::string text_;
};

}  // namespace hone::command_line

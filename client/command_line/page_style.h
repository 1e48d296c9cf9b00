// The style sheet of what `hone report` writes. An outcome's name is a class.
#pragma once

namespace hone::command_line {

inline constexpr char kPageStyle[] = R"css(
:root {
  color-scheme: light dark;
  --paper: light-dark(#fff, #16181d);
  --panel: light-dark(#f4f5f7, #20232a);
  --ink: light-dark(#1b1e24, #e6e8ec);
  --faint: light-dark(#5b6370, #9aa3b2);
  --rule: light-dark(#e2e5ea, #2f343d);
}
.ok, .best { --colour: light-dark(#0b62c4, #6cb2ff); }
.slow, .roof { --colour: light-dark(#8b94a3, #7d8696); }
.default { --colour: light-dark(#b85c00, #ffab5e); }
.invalid, .timed_out, .out_of_memory { --colour: light-dark(#8348c7, #c59bff); }
.build_failed, .crashed, .wrong_result { --colour: light-dark(#c9202e, #ff7b85); }

body { max-width: 780px; margin: 0 auto; padding: 24px 16px; background: var(--paper); color: var(--ink);
       font: 15px/1.5 system-ui, sans-serif; }
h1 { margin: 0; font-size: 26px; overflow-wrap: anywhere; }
h2 { margin: 36px 0 4px; font-size: 18px; }
p { margin: 4px 0; color: var(--faint); overflow-wrap: anywhere; }
dl { display: grid; grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)); gap: 10px; margin: 20px 0; }
dl div, pre { padding: 10px 14px; border-radius: 8px; background: var(--panel); }
dt { color: var(--faint); }
dd { margin: 0; font-size: 22px; font-weight: 600; }
pre { max-height: 440px; overflow: auto; font-size: 13px; }
figure { margin: 8px 0; overflow-x: auto; }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 6px 12px 6px 0; border-bottom: 1px solid var(--rule); text-align: left; white-space: nowrap; }
th { color: var(--faint); font-weight: 400; }
.kernels td { vertical-align: top; }
.kernels td:last-child { min-width: 240px; font-size: 13px; white-space: normal; overflow-wrap: anywhere; }
.key span { display: inline-block; margin-right: 16px; }
.key span::before { content: "● "; color: var(--colour); }

svg { display: block; min-width: 560px; }
text { fill: var(--faint); font-size: 12px; }
polyline { fill: none; stroke: var(--colour); stroke-width: 2; }
polyline.grid { stroke: var(--rule); stroke-width: 1; }
polyline.axis { stroke: var(--faint); stroke-width: 1; }
polyline.default { stroke-dasharray: 6 4; }
circle, rect { fill: var(--colour); }
circle.best { r: 5px; }
circle.default { r: 8px; fill: none; stroke: var(--colour); stroke-width: 2; }
)css";

}  // namespace hone::command_line

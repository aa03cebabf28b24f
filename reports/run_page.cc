#include "belfry/reports/run_page.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "belfry/base/printable.h"

namespace belfry::internal {
namespace {

constexpr char kHead[] = R"(<!DOCTYPE html>
<html lang="en"><meta charset="utf-8">
<meta name="generator" content="Belfry">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; font: 15px system-ui, sans-serif }
body { max-width: 1300px; margin: 1.5em auto; padding: 0 1em; overflow-wrap: anywhere }
h1 { font-size: 1.5em } h2 { font-size: 1.15em; margin-top: 1.6em } h3 { font-size: 1em }
table { border-collapse: collapse } td, th { padding: 2px 1.5em 2px 0; text-align: left; border-bottom: 1px solid #8883 }
figure { margin: 0 } figcaption { font-size: .9em }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(300px, 1fr)); gap: 1em }
.samples { display: flex; gap: 1em; overflow-x: auto } .samples figure { flex: none }
img { height: 300px; image-rendering: pixelated } pre { width: 40em; height: 18em; overflow: auto }
text { font-size: 11px; fill: currentColor }
path { fill: none; stroke: currentColor; stroke-width: 1.5; stroke-linejoin: round; stroke-linecap: round }
.grid { stroke: #8884; stroke-width: 1 } .dots { stroke-width: 5 }
)";

std::string Text(std::string_view text) {
  return absl::StrReplaceAll(Printable(text),
                             {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

std::string NameOf(const std::vector<RunSummary>& runs, size_t run) {
  return absl::StrCat("<span class=\"run", run, "\">", Text(runs[run].name), "</span>");
}

// A column for each run.
std::string HtmlTable(
    const std::vector<RunSummary>& runs, const std::vector<std::string>& rows,
    const std::function<std::string(const RunSummary&, const std::string&)>& cell) {
  std::string html = "<table><tr><th>";
  for (size_t run = 0; run < runs.size(); ++run) absl::StrAppend(&html, "<th>", NameOf(runs, run));
  for (const std::string& row : rows) {
    absl::StrAppend(&html, "\n<tr><td>", Text(row));
    for (const RunSummary& run : runs) absl::StrAppend(&html, "<td>", Text(cell(run, row)));
  }
  return html + "</table>\n";
}

const Curve* CurveOf(const RunSummary& run, const std::string& name) {
  const auto found = run.curves.find(name);
  return found == run.curves.end() || found->second.empty() ? nullptr : &found->second;
}

// In the order of the page.
enum class Kind { kScore, kLoss, kOther, kSpeed };

Kind KindOf(std::string_view name) {
  if (name.starts_with("test/")) return Kind::kScore;
  if (name.ends_with("loss") || name == "cost") return Kind::kLoss;
  return name == "images_per_s" || name == "input_wait" ? Kind::kSpeed : Kind::kOther;
}

std::vector<std::string> CurveNames(const std::vector<RunSummary>& runs) {
  std::set<std::string> all;
  for (const RunSummary& run : runs) {
    for (const auto& [name, curve] : run.curves) all.insert(name);
  }
  std::vector<std::string> names(all.begin(), all.end());
  std::ranges::stable_sort(names, {}, KindOf);
  return names;
}

std::string Latest(const std::vector<RunSummary>& runs) {
  std::vector<std::string> names = CurveNames(runs);
  std::erase_if(names, [](const std::string& name) { return KindOf(name) == Kind::kOther; });
  return "<h2>Latest values</h2>\n" +
         HtmlTable(runs, names, [](const RunSummary& run, const std::string& name) {
           const Curve* const curve = CurveOf(run, name);
           return curve == nullptr ? ""
                                   : absl::StrFormat("%.5g at step %.0f", curve->back().value,
                                                     curve->back().step);
         });
}

std::string Charts(const std::vector<RunSummary>& runs) {
  std::string html = "<h2>Curves</h2>\n<div class=\"charts\">\n";
  for (const std::string& name : CurveNames(runs)) {
    std::vector<const Curve*> curves(runs.size());
    std::ranges::transform(runs, curves.begin(),
                           [&](const RunSummary& run) { return CurveOf(run, name); });
    absl::StrAppend(&html, "<figure><figcaption>", Text(name), "</figcaption>", ChartOf(curves),
                    "</figure>\n");
  }
  return html + "</div>\n";
}

std::string Samples(const std::vector<RunSummary>& runs) {
  std::string html;
  for (size_t run = 0; run < runs.size(); ++run) {
    const std::vector<RunSummary::Sample>& samples = runs[run].samples;
    if (samples.empty()) continue;
    if (runs.size() > 1) absl::StrAppend(&html, "<h3>", NameOf(runs, run), "</h3>");
    html += "<div class=\"samples\">\n";
    for (auto sample = samples.rbegin(); sample != samples.rend(); ++sample) {
      absl::StrAppend(&html, "<figure><figcaption>", Text(sample->file_name), "</figcaption>",
                      sample->is_png
                          ? absl::StrCat(R"(<img alt="Samples" src="data:image/png;base64,)",
                                         absl::Base64Escape(sample->content), "\">")
                          : absl::StrCat("<pre>", Text(sample->content), "</pre>"),
                      "</figure>\n");
    }
    html += "</div>\n";
  }
  return html.empty() ? html : "<h2>Samples, newest first</h2>\n" + html;
}

std::string Configuration(const std::vector<RunSummary>& runs) {
  const auto value = [](const RunSummary& run, const std::string& key) {
    return run.config.contains(key) && !run.config.at(key).empty() ? run.config.at(key) : "not set";
  };
  std::set<std::string> keys;
  for (const RunSummary& run : runs) {
    for (const auto& [key, text] : run.config) keys.insert(key);
  }
  std::vector<std::string> same;
  std::vector<std::string> different;
  for (const std::string& key : keys) {
    const auto agrees = [&](const RunSummary& run) {
      return value(run, key) == value(runs[0], key);
    };
    (std::ranges::all_of(runs, agrees) ? same : different).push_back(key);
  }
  if (runs.size() == 1) return "<h2>Configuration</h2>\n" + HtmlTable(runs, same, value);
  return absl::StrCat("<h2>Keys that differ</h2>\n",
                      different.empty() ? "<p>None.</p>\n" : HtmlTable(runs, different, value),
                      "<details><summary>The keys that agree</summary>\n",
                      HtmlTable(runs, same, value), "</details>\n");
}

}  // namespace

bool IsRunPage(std::string_view html) {
  return absl::StrContains(html, R"(<meta name="generator" content="Belfry">)");
}

std::string RunPage(const std::vector<RunSummary>& runs) {
  std::string html = kHead;
  std::vector<std::string> names;
  std::vector<std::string> headings;
  for (size_t run = 0; run < runs.size(); ++run) {
    // The golden angle keeps any number of hues apart.
    absl::StrAppendFormat(&html, ".run%d { color: hsl(%d 70%% 48%%) }\n", run,
                          (215 + 137 * run) % 360);
    names.push_back(Text(runs[run].name));
    headings.push_back(NameOf(runs, run));
  }
  absl::StrAppend(&html, "</style>\n<title>", absl::StrJoin(names, ", "), "</title>\n<h1>",
                  absl::StrJoin(headings, ", "), "</h1>\n");
  absl::StrAppend(&html, Latest(runs), Samples(runs), Charts(runs), Configuration(runs),
                  "</html>\n");
  return html;
}

}  // namespace belfry::internal

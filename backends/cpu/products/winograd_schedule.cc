#include "belfry/backends/cpu/products/winograd_schedule.h"

#include <algorithm>

#include "belfry/backends/cpu/products/gemm_bfloat16.h"

namespace belfry::internal::cpu {
namespace {

constexpr int64_t kMinTiles = 16;
constexpr int64_t kMaxTiles = 72;
static_assert(kMaxTiles <= kMaxBFloat16Rows);
constexpr int64_t kMaxYFloats = 1 << 20;     // The points of y that a thread keeps.
constexpr int64_t kMaxTermFloats = 1 << 18;  // A filter that each thread may have a copy of.

// Whether equal tasks leave the threads idle for at most a sixth of the time.
bool Fills(int64_t tasks, int64_t threads) { return RoundUp(tasks, threads) * 5 <= tasks * 6; }

// Each share repeats the transform of the other side, so take the fewest that fill the threads.
int64_t FewestShares(int64_t tasks, int64_t panels, int threads) {
  for (int64_t shares = 1; shares < panels; ++shares) {
    if (panels % shares == 0 && Fills(tasks * shares, threads)) return shares;
  }
  return panels;
}

void ScheduleFilterGrad(int threads, WinogradSchedule& s) {
  WinogradTiling& t = s.tiling;
  s.group_tiles = s.block_tiles = EvenPiece(t.tiles, MaxBlockTiles(t));
  const auto& [batch, in, out, groups, h, w] = t.conv;
  if (h.kernel * w.kernel * in * out <= kMaxTermFloats) {
    s.wave = threads;
    while (threads % s.wave != 0 || !Fills(s.Groups(), s.wave)) --s.wave;
  }
  while (s.wave * t.XPanels() * t.YPanels() < threads && t.y_width > kLineFloats) {
    (t.x_width == t.y_width ? t.x_width : t.y_width) /= 2;
  }
  s.x_shares = FewestShares(s.wave, t.XPanels(), threads);
  s.y_shares = FewestShares(s.wave * s.x_shares, t.YPanels(), threads);
}

void ScheduleImages(bool forward, int threads, WinogradSchedule& s) {
  WinogradTiling& t = s.tiling;
  const auto panels = [&] { return forward ? t.YPanels() : t.XPanels(); };
  const int64_t most = MaxBlockTiles(t);
  const int64_t groups = RoundUp(DivideUp(t.tiles, most), DivideUp(threads, panels()));
  const int64_t limit = std::clamp(DivideUp(t.tiles, groups), kMinTiles, most);
  // The input gradient's tiles overlap, so a task takes whole images.
  const int64_t unit = forward ? 1 : t.down * t.across;
  s.group_tiles = EvenPiece(t.tiles / unit, limit / unit) * unit;
  s.block_tiles = EvenPiece(s.group_tiles, most);
  int64_t& width = forward ? t.y_width : t.x_width;
  while (s.Groups() * panels() < threads && width > kLineFloats) width /= 2;
  (forward ? s.y_shares : s.x_shares) = FewestShares(s.Groups(), panels(), threads);
}

}  // namespace

int64_t MaxBlockTiles(const WinogradTiling& t) {
  return std::clamp(kMaxYFloats / (t.points * t.points * t.YPanels() * kPanel), kMinTiles,
                    kMaxTiles);
}

WinogradSchedule Schedule(ConvPass pass, const WinogradTiling& tiling, int threads) {
  WinogradSchedule schedule = {tiling};
  if (pass == ConvPass::kFilterGrad) {
    ScheduleFilterGrad(threads, schedule);
  } else {
    ScheduleImages(pass == ConvPass::kForward, threads, schedule);
  }
  return schedule;
}

}  // namespace belfry::internal::cpu

// `belfry report`.
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/cli/command.h"
#include "belfry/config/wrong_call.h"
#include "belfry/jobs/run_report.h"
#include "belfry/tasks/output.h"

namespace belfry::internal {
namespace {

class ReportCommand final : public Command {
 public:
  std::vector<Flag> Flags() override {
    return {Required(WordsFlag("DIR", "Runs' folders", runs_)),
            TextFlag("--out", "FILE",
                     "Where the page goes; by default a name here that is not taken", out_)};
  }

  absl::Status Run(CommandContext&) override {
    if (out_.empty()) out_ = UnusedPath("report", ".html");
    if (!HasExtension(out_, ".html"))
      return WrongCall(Invalid("--out must end in .html, unlike ", out_));
    CreateParent(out_);
    BELFRY_RETURN_IF_ERROR(WriteReport({runs_.begin(), runs_.end()}, out_));
    Log(absl::StrCat("Wrote ", out_, "."));
    return absl::OkStatus();
  }

 private:
  std::vector<std::string> runs_;
  std::string out_;
};

const CommandRegistration<ReportCommand> kReport({"report", "Compares runs on one page of HTML",
                                                  37});

}  // namespace

}  // namespace belfry::internal

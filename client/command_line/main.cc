// The `hone` program's commands, flags and help.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>
#include <memory>
#include <string>

#include "client/command_line/arguments.h"
#include "client/command_line/commands.h"

namespace hone::command_line {
namespace {

constexpr const char* kEverywhere =
    "Every command also takes --json, --data DIR, --server HOST:PORT and --token-file FILE.";

// Shows a flag's value by the name that it was given here, without CLI11's notes on its type.
class HelpFormatter : public CLI::Formatter {
 public:
  HelpFormatter() { column_width(28); }

  std::string make_option_opts(const CLI::Option* option) const override {
    if (option->get_positional() || option->get_type_size() == 0) return "";
    const std::string type = option->get_type_name();
    return " " + type.substr(0, type.find(':'));
  }
};

// A transform. Left to itself, CLI11 reads 010 as octal and 0x10 as hexadecimal.
std::string Decimal(std::string text) {
  const size_t sign = text.starts_with('-') ? 1 : 0;
  if (text.size() == sign || text.find_first_not_of("0123456789", sign) != std::string::npos) {
    throw CLI::ValidationError("expected a whole number, not '" + text + "'");
  }
  return text.erase(sign, std::min(text.find_first_not_of('0', sign), text.size() - 1) - sign);
}

class Parser {
 public:
  explicit Parser(Arguments& arguments) : arguments_(arguments) {
    app_.formatter(std::make_shared<HelpFormatter>());
    app_.fallthrough();
    app_.require_subcommand(0, 1);
    app_.set_help_flag("-h,--help", "Print this help");
    app_.set_version_flag("--version", "hone " HONE_VERSION, "Print the version");
    app_.add_flag("--json", arguments_.json, "Print the result as JSON");
    Add(app_, "--data", arguments_.data, "DIR",
        "Where records are kept (default: $HONE_DATA, else $XDG_DATA_HOME/hone)");
    Add(app_, "--server", arguments_.server, "HOST:PORT",
        "A farm to use (default: $HONE_SERVER, else this machine alone)");
    Add(app_, "--token-file", arguments_.token_file, "FILE",
        "The farm's token (default: $HONE_TOKEN)");
    AddTune();
    AddRun();
    AddBench();
    AddExport();
    AddShow();
    AddRecords();
    AddReport();
    AddJobs();
    AddCompletion();
    AddCommand(app_, "devices", Command::kDevices, "List the devices", "devices");
    AddCommand(app_, "stop", Command::kStop, "End the data directory's server and its worker",
               "stop");
    AddProgram("serve", Command::kServe, "Run a farm's server in the foreground");
    AddProgram("worker", Command::kWorker, "Offer this machine's devices to a farm");
    AddTokens();
    Add(AddCommand(app_, "backup", Command::kBackup, "Copy the database while the server runs",
                   "backup hone-backup.db"),
        "FILE,-o", arguments_.path, "FILE", "Where to write it")
        ->required();
    app_.footer(
        "Example:\n"
        "  hone tune matmul.hone --dim M=128,N=128,K=128\n"
        "  hone export matmul.hone --dim M=128,N=128,K=128 --name matmul -o out\n"
        "  hone tune matmul.hone --dim M=1..512,N=128,K=128\n"
        "  hone tune model.onnx --dim batch=1\n\n"
        "`hone SUBCOMMAND --help` lists its flags.");
  }

  // Returns the exit status if there is no command to carry out.
  std::optional<int> Parse(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      std::string command = "hone";
      for (const CLI::App* app = &app_; !app->get_subcommands().empty();) {
        app = app->get_subcommands().front();
        command += " " + app->get_name();
      }
      // A mistyped flag or command is the likelier cause of whatever else is wrong.
      const std::vector<std::string> unknown = app_.remaining(/*recurse=*/true);
      std::cerr << "hone: "
                << (unknown.empty() ? error.what() : "did not expect " + unknown.front())
                << "\nSee `" << command << " --help`.\n";
      return kUsersFault;
    }
    if (has_command_) return std::nullopt;
    std::cerr << app_.help();
    return kUsersFault;
  }

 private:
  template <typename Value>
  static CLI::Option* Add(CLI::App& app, const char* flag, Value& value, const char* value_name,
                          const char* description) {
    return app.add_option(flag, value, description)->type_name(value_name)->allow_extra_args(false);
  }

  // CLI11 would take an empty value for an absent one.
  static CLI::Option* Add(CLI::App& app, const char* flag, std::optional<std::string>& value,
                          const char* value_name, const char* description) {
    return app
        .add_option_function<std::string>(
            flag, [&value](const std::string& text) { value = text; }, description)
        ->type_name(value_name);
  }

  CLI::App& AddCommand(CLI::App& parent, const char* name, Command command, const char* description,
                       const std::string& example) {
    CLI::App& app = *parent.add_subcommand(name, description);
    app.footer(std::string(kEverywhere) + "\n\nExample:\n  hone " + example);
    app.callback([this, command] {
      // A subcommand's own subcommand comes first.
      if (!std::exchange(has_command_, true)) arguments_.command = command;
    });
    return app;
  }

  CLI::Option* AddWorkload(CLI::App& app) {
    CLI::Option* file =
        Add(app, "FILE", arguments_.file, "FILE", "A .hone file, or an .onnx model");
    Add(app, "--kernel", arguments_.kernel, "NAME", "Which kernel, if a .hone file has several");
    Add(app, "--dim", arguments_.dims, "M=1..512,N=64",
        "The dimensions' sizes, or ranges of them; repeatable");
    Add(app, "--device", arguments_.device, "NAME",
        "cpu (the default), cuda:0, opencl:0 or a name from `hone devices`");
    Add(app, "--threads", arguments_.threads, "N", "How many of a CPU's threads (default: all)")
        ->transform(Decimal);
    app.add_flag("--direct", arguments_.direct, "Leave out Winograd's algorithm");
    Add(app, "--cache", arguments_.cache, "STATE",
        "warm, or cold for inputs that are out of cache (default: warm)")
        ->check(CLI::IsMember({"warm", "cold"}));
    return file;
  }

  void AddSchedule(CLI::App& app) {
    Add(app, "--schedule", arguments_.schedule, "FILE",
        "Use these steps (default: the best record, else the default schedule)");
    AddRecordFiles(app);
  }

  void AddRecordFiles(CLI::App& app) {
    Add(app, "--records", arguments_.records, "FILE",
        "An export to consult before the database; repeatable");
  }

  void AddSuppliedInputs(CLI::App& app) {
    Add(app, "--input", arguments_.inputs, "NAME=FILE.npy",
        "An input whose values matter (default: seeded); repeatable");
  }

  void AddTarget(CLI::App& app) {
    Add(app, "--target", arguments_.target, "TARGET",
        "Compile for other hardware, such as x86-64-v3, neoverse-n1 or sm_90")
        ->excludes("--device");
  }

  void AddTune() {
    CLI::App& app = AddCommand(app_, "tune", Command::kTune,
                               "Search for the fastest schedule, and store what is measured",
                               "tune matmul.hone --dim M=128,N=128,K=128 --budget 10s");
    AddWorkload(app)->required();
    Add(app, "--budget", arguments_.budget, "TIME",
        "How long, as 10s, 500ms or 2m (default: 10s; 30s with a range; 60s for a model)");
    Add(app, "--trials", arguments_.trials, "N",
        "How many programs to try at most; alone, it lifts the budget")
        ->transform(Decimal);
    Add(app, "--seed", arguments_.seed, "N", "Seeds the search and the inputs (default: 0)")
        ->transform(Decimal);
    AddSuppliedInputs(app);
    app.add_flag("--detach", arguments_.detach, "Print the job's id, and let it go on by itself");
  }

  void AddRun() {
    CLI::App& app = AddCommand(app_, "run", Command::kRun, "Run a kernel or a model on .npy files",
                               "run matmul.hone --input A=a.npy --input B=b.npy --output C=c.npy");
    AddWorkload(app)->required();
    Add(app, "--input", arguments_.inputs, "NAME=FILE.npy",
        "One for each input; their shapes give the dimensions");
    Add(app, "--output", arguments_.outputs, "NAME=FILE.npy", "One for each output to save");
    AddSchedule(app);
  }

  void AddBench() {
    CLI::App& app = AddCommand(app_, "bench", Command::kBench,
                               "Check and time the program that export would write",
                               "bench matmul.hone --dim M=128,N=128,K=128");
    AddWorkload(app)->required();
    Add(app, "--at", arguments_.at, "M=37,T=5",
        "Sizes within the ranges to time at (default: a mean over many); repeatable");
    AddSchedule(app);
    AddSuppliedInputs(app);
    app.add_flag("--profile", arguments_.profile, "Also time each of a model's kernels");
  }

  void AddExport() {
    CLI::App& app =
        AddCommand(app_, "export", Command::kExport, "Write a shared library and its C header",
                   "export matmul.hone --dim M=128,N=128,K=128 --name matmul -o out");
    AddWorkload(app)->required();
    Add(app, "--name", arguments_.name, "NAME",
        "Names libNAME.so, NAME.h and the functions in them")
        ->required();
    Add(app, "-o", arguments_.directory, "DIR", "Where to write them (default: here)");
    AddSchedule(app);
    AddTarget(app);
    app.add_flag("--require-tuned", arguments_.require_tuned, "Fail if any kernel has no record");
  }

  void AddShow() {
    CLI::App& app =
        AddCommand(app_, "show", Command::kShow, "Print the stages, schedule, loops or code",
                   "show matmul.hone --dim M=128,N=128,K=128 --as schedule");
    AddWorkload(app)->required();
    Add(app, "--as", arguments_.form, "FORM",
        "ir, schedule, loops, source (LLVM's, CUDA or OpenCL) or asm")
        ->required()
        ->check(CLI::IsMember({"ir", "schedule", "loops", "source", "asm"}));
    AddSchedule(app);
    AddTarget(app);
  }

  // Without FILE, --kernel and --dim match what records were first tuned under.
  CLI::App& AddFilters(CLI::App& app) {
    AddWorkload(app);
    Add(app, "--outcome", arguments_.outcome, "OUTCOME", "Such as ok, slow or wrong_result");
    Add(app, "--job", arguments_.id, "ID", "From `hone jobs`");
    Add(app, "--newer-than", arguments_.newer_than, "AGE", "Of their job, as 90m, 12h or 30d");
    Add(app, "--older-than", arguments_.older_than, "AGE", "Likewise");
    return app;
  }

  void AddRecords() {
    CLI::App& records =
        *app_.add_subcommand("records", "Query, move and trim what tuning has measured");
    records.footer("Example:\n  hone records list --limit 20");

    CLI::App& list = AddFilters(
        AddCommand(records, "list", Command::kListRecords, "List records",
                   "records list --kernel matmul --dim M=128 --sort fastest --limit 20"));
    Add(list, "--sort", arguments_.sort, "ORDER",
        "newest (the default), oldest, fastest or slowest")
        ->check(CLI::IsMember({"newest", "oldest", "fastest", "slowest"}));
    Add(list, "--limit", arguments_.limit, "N", "How many at most (default: all)")
        ->transform(Decimal);
    Add(list, "--page", arguments_.page, "N", "Which page of that many, from 1")
        ->transform(Decimal)
        ->needs("--limit");
    list.add_flag("--csv", arguments_.csv, "Print CSV");

    CLI::App& best = AddCommand(records, "best", Command::kBestRecord,
                                "Print the record that run, bench and export use",
                                "records best matmul.hone --dim M=128,N=128,K=128");
    AddWorkload(best)->required();
    AddRecordFiles(best);

    CLI::App& show = AddCommand(records, "show", Command::kShowRecord,
                                "Print one record, with its schedule", "records show 17");
    Add(show, "ID", arguments_.id, "ID", "From `hone records list`")->required();

    CLI::App& diff = AddCommand(records, "diff", Command::kDiffRecords,
                                "Compare two records' schedules", "records diff 1 17");
    Add(diff, "FROM", arguments_.id, "ID", "A record's id")->required();
    Add(diff, "TO", arguments_.other_id, "ID", "Another's")->required();

    CLI::App& write = AddFilters(AddCommand(records, "export", Command::kExportRecords,
                                            "Write records as JSON Lines",
                                            "records export --best -o best.jsonl"));
    Add(write, "-o", arguments_.path, "FILE", "Where to write them")->required();
    write.add_flag("--best", arguments_.best, "Only the best records");

    Add(AddCommand(records, "import", Command::kImportRecords,
                   "Add an export's records, all or none", "records import best.jsonl"),
        "FILE", arguments_.path, "FILE", "From `hone records export`")
        ->required();

    Add(AddFilters(AddCommand(records, "prune", Command::kPruneRecords,
                              "Drop slow records, and never a best one",
                              "records prune --keep 20")),
        "--keep", arguments_.keep, "N", "How many of the fastest to keep of each kernel and device")
        ->required()
        ->transform(Decimal);
  }

  void AddReport() {
    CLI::App& app = AddCommand(app_, "report", Command::kReport, "Write a web page about a job",
                               "report matmul.hone --dim M=128,N=128,K=128 -o report.html");
    AddWorkload(app)->description("A .hone or .onnx file, or a job's id (default: the last job)");
    Add(app, "-o", arguments_.path, "FILE", "Where to write it")->required();
  }

  // For the shell: the commands and flags that may follow `words`.
  void AddCompletion() {
    CLI::App& app = *app_.add_subcommand("complete")->group("")->prefix_command();
    app.fallthrough(false)->set_help_flag();
    app.callback([this, &app] {
      const CLI::App* reached = &app_;
      const auto is_shown = [](const CLI::App* each) { return !each->get_group().empty(); };
      for (const std::string& word : app.remaining()) {
        for (const CLI::App* next : reached->get_subcommands(is_shown)) {
          if (next->check_name(word)) reached = next;
        }
      }
      for (const CLI::App* next : reached->get_subcommands(is_shown))
        std::cout << next->get_name() << "\n";
      for (const CLI::App* each = reached; each != nullptr; each = each->get_parent()) {
        for (const CLI::Option* option : each->get_options()) {
          if (option->nonpositional()) std::cout << option->get_name() << "\n";
        }
      }
      throw CLI::Success();
    });
  }

  void AddJobs() {
    CLI::App& jobs = AddCommand(app_, "jobs", Command::kListJobs,
                                "List, follow or cancel tuning jobs", "jobs watch 17");
    jobs.require_subcommand(0, 1);
    for (CLI::App* app : {&jobs, &AddCommand(jobs, "list", Command::kListJobs,
                                             "List the jobs, the newest first", "jobs list")}) {
      Add(*app, "--limit", arguments_.limit, "N", "How many at most (default: all)")
          ->transform(Decimal);
    }
    for (CLI::App* app : {&AddCommand(jobs, "watch", Command::kWatchJob, "Follow a job to its end",
                                      "jobs watch 17"),
                          &AddCommand(jobs, "cancel", Command::kCancelJob,
                                      "End a job, and keep its records", "jobs cancel 17")}) {
      Add(*app, "ID", arguments_.id, "ID", "From `hone jobs`")->required();
    }
  }

  void AddTokens() {
    CLI::App& token = *app_.add_subcommand("token", "Make, list and revoke a farm's tokens");
    token.footer("Example:\n  hone token create --role worker > worker.token");

    CLI::App& create = AddCommand(token, "create", Command::kCreateToken, "Print a new token",
                                  "token create --role user --name ci > ci.token");
    Add(create, "--role", arguments_.role, "ROLE", "reader, user, worker or admin")
        ->required()
        ->check(CLI::IsMember({"reader", "user", "worker", "admin"}));
    Add(create, "--name", arguments_.name, "NAME", "Whose it is; one name is one user");

    AddCommand(token, "list", Command::kListTokens, "List the tokens", "token list");
    Add(AddCommand(token, "revoke", Command::kRevokeToken,
                   "End a token's use at once, with its calls and its jobs", "token revoke 3"),
        "ID", arguments_.id, "ID", "From `hone token list`")
        ->required();
  }

  // The program reads its own flags, --help among them.
  void AddProgram(const char* name, Command command, const char* description) {
    CLI::App& app = AddCommand(app_, name, command, description, "");
    app.fallthrough(false)->allow_extras()->set_help_flag();
    Add(app, "--data", arguments_.data, "DIR", "")->take_last();
    app.parse_complete_callback([this, &app] { arguments_.passed_on = app.remaining(); });
  }

  Arguments& arguments_;
  CLI::App app_{"Hone compiles tensor kernels and ONNX models, and tunes them for your hardware.",
                "hone"};
  bool has_command_ = false;
};

}  // namespace
}  // namespace hone::command_line

int main(int argc, char** argv) {
  hone::command_line::Arguments arguments{.program = argv[0]};
  if (const std::optional<int> status = hone::command_line::Parser(arguments).Parse(argc, argv)) {
    return *status;
  }
  hone::command_line::Execute(arguments);
}

// infer devices: what can run a model here.
#include <nlohmann/json.hpp>

#include "backend/cpu.h"
#include "backend/gpu.h"
#include "base/format.h"
#include "base/machine.h"
#include "tools/commands/commands.h"
#include "tools/terminal/console.h"

namespace infer::cli {

void devices_command(Flags& flags) {
  bool json = false;
  flags.add("--json", json, "Print one JSON array");
  if (!flags.parse("infer devices")) return;

  const std::vector<std::string_view> sets = usable_instruction_sets();
  Json all = Json::array({{{"device", "cpu"},
                           {"isa", sets.front()},
                           {"usable_isas", sets},
                           {"threads", usable_cores()},
                           {"available_bytes", available_memory()}},
                          {{"device", "reference"}}});
  std::string text =
      str("cpu        {} chosen, of {}; {}; {} of memory available\n"
          "reference  plain scalar code, for checking the others\n",
          sets.front(), join(sets, ", "), count_of(usable_cores(), "thread"), human_bytes(available_memory()));
  const GpuSurvey survey = survey_gpus();
  for (const GpuInfo& gpu : survey.gpus) {
    constexpr std::string_view kKinds[] = {"discrete", "integrated", "software"};
    const std::string_view kind = kKinds[static_cast<size_t>(gpu.kind)];
    all.push_back(
        {{"device", gpu.id()}, {"name", gpu.name}, {"kind", kind}, {"driver", gpu.driver}, {"bytes", gpu.bytes}});
    text += str("{:11}{}; {}; {}; {}\n", gpu.id(), gpu.name, kind, human_bytes(gpu.bytes), gpu.driver);
  }
  for (const GpuSurvey::Absence& absence : survey.absences) text += str("{:11}none: {}\n", absence.api, absence.reason);
  json ? print_json(all) : print(text);
}

}  // namespace infer::cli

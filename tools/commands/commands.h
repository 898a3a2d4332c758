// The commands. Each declares its flags, parses them, and does its work or throws.
#pragma once

#include "tools/flags.h"

namespace infer::cli {

void batch_command(Flags& flags);
void bench_command(Flags& flags);
void chat_command(Flags& flags);
void convert_command(Flags& flags);
void devices_command(Flags& flags);
void selftest_command(Flags& flags);
void imatrix_command(Flags& flags);
void inspect_command(Flags& flags);
void list_command(Flags& flags);
void perplexity_command(Flags& flags);
void pull_command(Flags& flags);
void quantize_command(Flags& flags);
void run_command(Flags& flags);
void serve_command(Flags& flags);
void template_command(Flags& flags);
void tokenize_command(Flags& flags);

}  // namespace infer::cli

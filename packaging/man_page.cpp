#include "packaging/descriptions.h"

namespace infer::cli {
namespace {

constexpr std::string_view kOpening = R"(.SH NAME
infer \- run language models on this machine
.SH SYNOPSIS
.B infer run
.I MODEL TEXT
.br
.B infer \-m
.I MODEL
.B \-p
.I TEXT
.br
.B infer
.IR "COMMAND " ...
.SH DESCRIPTION
.I MODEL
is a GGUF or ONNX file, a Core ML package, a model folder,
.IR org/repo [: QUANT ]
on the Hugging Face hub,
.BI ollama: name
in Ollama's store or registry, a link to either site, or a short name from
.BR "infer list" .
Only the result goes to standard output.
The flags of llama.cpp and Ollama are accepted too, unless they would change the answer in a way that is not supported.
.SH COMMANDS
)";

constexpr std::string_view kClosing = R"(.SH EXIT STATUS
0 when done, 1 if the work or a part of a batch failed, 2 for wrong usage, and 130 if interrupted.
.SH ENVIRONMENT
.TP
.BR HF_HOME ", " HF_HUB_CACHE ", " HF_TOKEN ", " HF_ENDPOINT ", " HF_HUB_OFFLINE
Place the model cache and reach the hub, as for huggingface_hub.
.TP
.B OLLAMA_MODELS
The folder of Ollama's store.
.TP
.BR INFER_OLLAMA_CACHE ", " INFER_OLLAMA_REGISTRY
The folder for downloads from Ollama's registry, and a mirror of that registry.
.TP
.B INFER_API_KEY
The key that the server asks for, in place of \-\-api\-key.
.TP
.B INFER_HISTORY
The file that keeps the lines typed in chats.
.TP
.B NO_COLOR
Turns styles off.
.TP
.B SOURCE_DATE_EPOCH
The time that chat templates see.
.SH SEE ALSO
The manual, which starts at
.I share/doc/infer/README.md
under the prefix of this installation.
)";

/// Safe at the start of a line too.
std::string roff(std::string_view text) { return R"(\&)" + escaped(escaped(text, "\\", "{}e"), "-`", "\\{}"); }

}  // namespace

std::string man_page(Commands commands) {
  std::string page = str(".TH INFER 1 \"\" \"infer {}\"\n.ad l\n.nh\n{}", INFER_VERSION, kOpening);
  for (const auto& [command, usage] : commands) {
    page += str(".SS infer {}\n{}.\n.IP\n.B {}\n", command.name, roff(command.summary),
                escaped(roff(usage.example), "\"", "\\(dq"));
    for (const Usage::Flag& flag : usage.flags) {
      page += str(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}\n", roff(join(flag.spellings, ", ")),
                  roff(flag.is_positional() ? "" : flag.value), roff(flag.help));
    }
  }
  return page.append(kClosing);
}

}  // namespace infer::cli

#include "tools/flags/foreign_flags.h"

namespace infer::cli {
namespace {

using ForeignAction = ForeignFlag::Action;

constexpr ForeignFlag renamed(std::string_view spec, std::string_view ours) {
  return {ForeignAction::rename, spec, ours};
}
constexpr ForeignFlag ignored(std::string_view spec) { return {ForeignAction::ignore, spec}; }
constexpr ForeignFlag warned(std::string_view spec, std::string_view why) { return {ForeignAction::warn, spec, why}; }
constexpr ForeignFlag refused(std::string_view spec, std::string_view why) {
  return {ForeignAction::refuse, spec, why};
}

constexpr std::string_view kOwnRope = "the model's own RoPE settings always apply";
constexpr std::string_view kNoControlVectors = "there are no control vectors";
constexpr std::string_view kNoGuidance = "there is no classifier-free guidance";
constexpr std::string_view kOwnTemplate = "a chat template frames the messages, and --chat-template-file replaces it";
constexpr std::string_view kOnlyText = "only text is read and written";
constexpr std::string_view kForEmbed = "it is for `infer embed`";
constexpr std::string_view kNoTools = "the server runs no tools itself";

constexpr std::string_view kNoCorsLimits = "an allowed origin may use every method and header";
constexpr std::string_view kLogOnStderr = "the log goes to stderr, and holds no prompts";

constexpr ForeignFlag kForeignFlags[] = {
    // These have a meaning here. Those that need more than a row, such as -ot, are the commands' own.
    {ForeignAction::name_repository, "-hf -hfr --hf-repo REPOSITORY"},
    {ForeignAction::name_file, "-hff --hf-file FILE"},
    {ForeignAction::set_variable, "-hft --hf-token TOKEN", "HF_TOKEN={}"},
    {ForeignAction::set_variable, "--offline", "HF_HUB_OFFLINE=1"},
    renamed("-mu --model-url URL", "--model {}"),
    renamed("--spec-draft-model MODEL", "--model-draft {}"),
    renamed("--spec-draft-hf -hfd -hfrd --hf-repo-draft REPOSITORY", "--model-draft {}").on_hub(),
    renamed("--spec-type TYPE", "--speculate off").when("none"),
    renamed("--lora PATH", "--lora {}").each(),
    renamed("--lora-scaled PATH [N]", "--lora {}").each(),
    renamed("-t --threads N", "--threads 0").when("-1"),
    renamed("-n --n-predict --predict N", "--n-predict -1").when("-2"),
    renamed("-np --parallel N", "--parallel 16").when("-1"),
    renamed("-dev DEVICE", "--device {}"),
    renamed("--memory-f32", "--cache-type f32"),
    renamed("-mmp 0|1", "--no-mmap").when("0"),
    renamed("-lm --load-mode none|dio", "--no-mmap"),
    renamed("-lm --load-mode mlock", "--no-mmap,--mlock"),
    renamed("-lm --load-mode mmap+mlock", "--mlock"),
    renamed("-rea MODE", "--reasoning {}"),
    renamed("-i --interactive -if --interactive-first -ins --instruct", "--conversation"),
    renamed("--cors-origins ORIGINS", "--allow-origin {}").each(),
    renamed("--output-file FILE", "--output {}"),
    renamed("--log-disable", "--quiet"),
    renamed("--log-verbose", "--verbose"),
    renamed("--usage", "--help"),
    // Ollama's.
    renamed("--think [true|false|low|medium|high|max]", "--reasoning on").when("|true"),
    renamed("--think false", "--reasoning off"),
    renamed("--think low|medium|high|max", "--reasoning-effort {}"),
    renamed("--hidethinking", "--hide-thinking"),
    renamed("--format json", R"(--json-schema {"type":"object"})"),
    renamed("--format SCHEMA", "--json-schema {}").when("{*"),

    // These tune the other program, and leave the answer as it is.
    // Threads.
    ignored("-tb --threads-batch --threads-http --cpu-strict --cpu-strict-batch --prio --prio-batch --poll "
            "--poll-batch N"),
    ignored("-C --cpu-mask -Cb --cpu-mask-batch -Cr --cpu-range -Crb --cpu-range-batch CPUS"),
    ignored("--numa [TYPE]"),
    // Kernels, memory and devices.
    ignored("-fa --flash-attn -fit --fit [on|off|auto|true|false|enabled|disabled|1|0]"),
    ignored("-ub --ubatch-size -fitc --fit-ctx --moe-cache-mib --moe-cache-cpu-share N"),
    ignored("-ngl --gpu-layers --n-gpu-layers -sm --split-mode -fitt --fit-target -lzm --lazy-mode VALUE"),
    ignored("-lm --load-mode auto|mmap"),
    ignored("-mmp 0|1"),
    ignored("--mmap -dio --direct-io -ndio --no-direct-io --repack -nr --no-repack --no-host --op-offload "
            "--no-op-offload --warmup --no-warmup --check-tensors -bs --backend-sampling --low-vram -nommq "
            "--no-mul-mat-q"),
    // The KV cache and the slots.
    ignored("-np --parallel -ns --sequences --keep -dt --defrag-thold -ctxcp --ctx-checkpoints --swa-checkpoints "
            "-cpent --checkpoint-every-n-tokens -cms --checkpoint-min-step -cram --cache-ram --cache-reuse -sps "
            "--slot-prompt-similarity --kv-unified-per-slot -gaw --grp-attn-w N"),
    ignored("--prompt-cache --slot-save-path PATH"),
    ignored("-kvo --kv-offload -nkvo --no-kv-offload -kvu --kv-unified -no-kvu --no-kv-unified --swa-full -cb "
            "--cont-batching -nocb --no-cont-batching --cache-prompt --cache-idle-slots --no-cache-idle-slots "
            "--prompt-cache-all --prompt-cache-ro --no-context-shift"),
    // Speculative decoding.
    ignored("--draft --draft-n --draft-max --draft-min --draft-n-min --draft-p-min --draft-p-split --spec-draft-n-max "
            "--spec-draft-n-min --spec-draft-p-min --spec-draft-p-split --spec-draft-n-ubatch -cd --ctx-size-draft N"),
    ignored("--spec-ngram-size-n --spec-ngram-size-m --spec-ngram-min-hits --spec-ngram-mod-n-min "
            "--spec-ngram-mod-n-max --spec-ngram-mod-n-match --spec-ngram-simple-size-n --spec-ngram-simple-size-m "
            "--spec-ngram-simple-min-hits --spec-ngram-map-k-size-n --spec-ngram-map-k-size-m "
            "--spec-ngram-map-k-min-hits --spec-ngram-map-k4v-size-n --spec-ngram-map-k4v-size-m "
            "--spec-ngram-map-k4v-min-hits N"),
    ignored("-td --threads-draft --spec-draft-threads -tbd --threads-batch-draft --spec-draft-threads-batch "
            "--cpu-strict-draft --spec-draft-cpu-strict --cpu-strict-batch-draft --spec-draft-cpu-strict-batch "
            "--prio-draft --spec-draft-prio --prio-batch-draft --spec-draft-prio-batch --poll-draft --spec-draft-poll "
            "--poll-batch-draft --spec-draft-poll-batch -ncmoed --n-cpu-moe-draft --spec-draft-ncmoe "
            "--spec-draft-n-cpu-moe N"),
    ignored("-Cd --cpu-mask-draft --spec-draft-cpu-mask -Cbd --cpu-mask-batch-draft --spec-draft-cpu-mask-batch -Crd "
            "--cpu-range-draft --spec-draft-cpu-range -Crbd --cpu-range-batch-draft CPUS"),
    ignored("-ngld --gpu-layers-draft --n-gpu-layers-draft --spec-draft-ngl -devd --device-draft --spec-draft-device "
            "-otd --override-tensor-draft --spec-draft-override-tensor -ctkd --cache-type-k-draft --spec-draft-type-k "
            "-ctvd --cache-type-v-draft --spec-draft-type-v --spec-type --spec-draft-sampling -lcs "
            "--lookup-cache-static -lcd --lookup-cache-dynamic VALUE"),
    ignored("--spec-replace TARGET DRAFT"),
    ignored("--spec-default -cmoed --cpu-moe-draft --spec-draft-cpu-moe --spec-draft-backend-sampling "
            "--no-spec-draft-backend-sampling"),
    // The terminal and the log.
    ignored("-co --color --log-colors [on|off|auto]"),
    ignored("-lv --verbosity --log-verbosity -ptc --print-token-count N"),
    ignored("-cnv --conversation -st --single-turn -i --interactive -if --interactive-first -ins --instruct -mli "
            "--multiline-input --simple-io --display-prompt --no-display-prompt --verbose-prompt --show-timings "
            "--no-show-timings --perf --no-perf --log-prefix --no-log-prefix --log-timestamps --no-log-timestamps "
            "--no-log-jsonl --log-enable --log-new --log-append --no-escape"),
    // Templates. The model's own always applies.
    ignored("--jinja --no-jinja --no-skip-chat-parsing --prefill-assistant"),
    // The server, and parts of it that are absent here and stay unused.
    ignored("--sse-ping-interval --sleep-idle-seconds --models-max --models-memory-margin "
            "--image-min-tokens --image-max-tokens --mtmd-batch-max-tokens --video-fps --video-timestamp-interval N"),
    ignored("--tags --ui-config --webui-config --ui-config-file --webui-config-file --media-path -mmdev "
            "--mmproj-device --video-ffmpeg-dir --tts-lang --tts-voice --log-format VALUE"),
    ignored("--embedding --embeddings --rerank --reranking"),  // the model says what it is
    ignored("--metrics --props --slots --no-slots --slots-endpoint-disable --ui --webui --no-ui --no-webui "
            "--no-ui-mcp-proxy --no-webui-mcp-proxy -no-ag --no-agent --cors-credentials --no-cors-credentials "
            "--models-autoload --no-models-autoload --mmproj-auto --no-mmproj --no-mmproj-auto --mmproj-offload "
            "--no-mmproj-offload --spm-infill --tts-use-guide-tokens"),
    ignored("--ui-mcp-proxy-allow-private-urls --allow-unauthenticated-tools --media-allow-private-urls"),
    // Older llama.cpp's. A GGUF file states the first three itself, and penalties always cover the newline token.
    ignored("-gqa --gqa -eps --rms-norm-eps --n-parts -ps --p-split -pa --p-accept N"),
    ignored("--penalize-nl -mmq --mul-mat-q -dkvc --dump-kv-cache"),
    // Ollama's.
    ignored("--keepalive DURATION"),
    ignored("--nowordwrap --insecure"),

    // These leave the answer as it is too, but their user would miss what they do.
    warned("-mm --mmproj FILE", "this command takes no images"),
    warned("-mmu --mmproj-url URL", "download the file, and give it with --mmproj"),
    warned("--pooling TYPE", "the model's own pooling is used"),
    warned("--embd-normalize N", "the server normalizes every vector, and `infer embed` has --normalize").unless("2"),
    ignored("-ts --tensor-split LIST"),
    warned("--rpc LIST", "only this machine's devices are used"),
    warned("-mg --main-gpu N", "--device chooses the GPUs, and their order").unless("0"),
    warned("-ncffn --n-cpu-ffn N", "only experts and whole layers can stay on the CPU").unless("0"),
    warned("-sp --special", "control tokens are not printed; --json lists every token"),
    warned("-e --escape", "backslashes stay as they are"),
    warned("--reasoning-format FORMAT", "a server always sends thinking as reasoning_content").unless("auto|deepseek"),
    warned("--no-cache-prompt", "a cached prompt is always reused"),
    warned("--log-file --log-prompts-dir -ld --logdir PATH", kLogOnStderr),
    warned("--log-jsonl", kLogOnStderr),
    warned("--path FOLDER", "the server has no web pages"),
    warned("--reuse-port", "each server needs a port of its own"),

    // Model cards give this with or without a penalty, so it cannot stop the command.
    warned("--no-penalize-nl", "a repetition penalty, if one is set, covers the newline token too"),

    // These would change the answer.
    refused("--rope-scaling TYPE", kOwnRope),
    refused("--rope-scale -gan --grp-attn-n N", kOwnRope).unless("1"),
    refused("--rope-freq-scale N", kOwnRope).unless("0|1"),
    refused("--rope-freq-base --yarn-orig-ctx N", kOwnRope).unless("0"),
    refused("--yarn-ext-factor --yarn-attn-factor --yarn-beta-slow --yarn-beta-fast N", kOwnRope).unless("-1"),
    refused("--override-kv KEY=TYPE:VALUE", "the model's own metadata always applies"),
    refused("--control-vector FILE", kNoControlVectors),
    refused("--control-vector-scaled FILE [N]", kNoControlVectors),
    refused("--control-vector-layer-range N N", kNoControlVectors),
    refused("--cfg-scale N", kNoGuidance).unless("1"),
    refused("--cfg-negative-prompt --cfg-negative-prompt-file TEXT", kNoGuidance).unless(""),
    refused("--lora-base FILE", "adapters apply to the model itself"),
    refused("--lora-init-without-apply", "--lora PATH:0 loads an adapter that is switched off"),
    refused("--context-shift", "an answer ends when the context is full"),
    refused("--reasoning-budget-message TEXT", "--reasoning-budget closes the thinking without a message").unless(""),
    refused("--reasoning-preserve --no-reasoning-preserve", "--chat-template-kwargs sets a template's variables"),
    refused("--in-prefix --in-suffix TEXT", kOwnTemplate).unless(""),
    refused("--in-prefix-bos -cml --chatml", kOwnTemplate),
    warned("--no-prefill-assistant",
           "a last message from the assistant is continued, unless its request sets add_generation_prompt"),
    refused("--skip-chat-parsing", "thinking and tool calls are always parsed"),
    refused("--spec-synth-len --spec-synth-rates VALUE", "every draft token is checked"),
    refused("--format FORMAT", "it takes json, or a JSON Schema").unless(""),
    refused("--image FILE", "images are for run and chat, and for a batch's records"),
    refused("-bf --binary-file --audio --video -mv --model-vocoder -hfv -hfrv --hf-repo-v -hffv --hf-file-v "
            "FILE",
            kOnlyText),
    refused("--truncate", kForEmbed),
    refused("--dimensions N", kForEmbed).unless("0"),

    // These would leave a server less protected, or elsewhere, than its user thinks.
    refused("--ssl-key-file --ssl-cert-file FILE", "there is no TLS, so put a proxy such as nginx in front").unless(""),
    refused("--cors-methods --cors-headers LIST", kNoCorsLimits).unless("*"),
    refused("--api-prefix PREFIX", "the routes are fixed").unless(""),
    refused("--connect", "there is no tunnel"),
    refused("--connect-code CODE", "there is no tunnel"),
    refused("--tools --tools-runtime --mcp-servers-config --mcp-servers-json VALUE", kNoTools).unless(""),
    refused("-ag --agent --ui-mcp-proxy --webui-mcp-proxy", kNoTools),

    // These are asked for in another way.
    refused("--models-dir --models-preset PATH", "repeat -m, or give none to serve all that `infer list` shows"),
    refused("--shard --ple FILES", "a split model's files are found beside the first"),
    refused("--server-base URL", "the model always runs in this process"),
    refused("-o --output --output-file FILE", "the result goes to stdout"),
    refused("-dr --docker-repo NAME", "models come from Hugging Face or Ollama"),
    refused("--gpt-oss-20b-default --gpt-oss-120b-default --vision-gemma-4b-default --vision-gemma-12b-default "
            "--embd-gemma-default --fim-qwen-1.5b-default --fim-qwen-3b-default --fim-qwen-7b-default "
            "--fim-qwen-7b-spec --fim-qwen-14b-spec --fim-qwen-30b-default",
            "name the model itself"),
    refused("--version", "see `infer --version`"),
    refused("--list-devices", "see `infer devices`"),
    refused("-cl --cache-list", "see `infer list`"),
    refused("--license --completion-bash", "the licences and the completions are installed as files"),
};

}  // namespace

std::span<const ForeignFlag> foreign_flags() { return kForeignFlags; }

}  // namespace infer::cli

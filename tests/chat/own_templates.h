// Small templates of our own, for forms that the test data has no publisher's template for.
#pragma once

namespace infer::test {

/// In Inkling 2's form, which has no prompt for an answer.
constexpr const char* kInklingForm = R"(
{%- if tools %}<|message_system|>{{ tools | tojson }}<|end_message|>{% endif %}
{%- for m in messages %}
  {%- set role = '<|message_' ~ ('model' if m.role == 'assistant' else m.role) ~ '|>' %}
  {%- if m.reasoning_content %}{{ role }}<|content_thinking|>{{ m.reasoning_content }}<|end_message|>{% endif %}
  {%- if m.content %}{{ role }}<|content_text|>{{ m.content }}<|end_message|>{% endif %}
  {%- for f in (m.tool_calls or []) | map(attribute='function') %}
    {{- role ~ f.name }}<|content_invoke_tool_json|>
    {{- {'name': f.name, 'args': f.arguments} | tojson(separators=(',', ':')) }}<|end_message|>
  {%- endfor %}
  {{- '<|content_model_end_sampling|>' if m.role == 'assistant' }}
{%- endfor %})";

/// In Muse Glimmer's form, which has no text beside calls.
constexpr const char* kMuseForm = R"(
{%- if tools %}<|start|>system<|message|>{{ tools | tojson }}<|eot|>{% endif %}
{%- for m in messages %}
  {%- set to = '<|start|>assistant to=' %}
  {%- if m.reasoning_content %}{{ to }}self<|message|>{{ m.reasoning_content }}<|eom|>{% endif %}
  {%- for f in (m.tool_calls or []) | map(attribute='function') %}
    {{- to ~ f.name ~ '<|message|><atem:function_calls>\n<atem:invoke name="' ~ f.name ~ '">\n' }}
    {%- for k, v in f.arguments.items() %}
      {{- '<atem:parameter name="' ~ k ~ '">' ~ (v if v is string else v | tojson) ~ '</atem:parameter>\n' }}
    {%- endfor %}
    {{- '</atem:invoke>\n</atem:function_calls>' ~ ('' if loop.last else '<|eom|>') }}
  {%- else %}
    {{- to ~ 'user' if m.role == 'assistant' else '<|start|>' ~ m.role }}<|message|>{{ m.content }}
  {%- endfor %}<|eot|>
{%- endfor %}
{{- '<|start|>assistant' if add_generation_prompt }})";

}  // namespace infer::test

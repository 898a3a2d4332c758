// A hub, a registry and caches of the test's own, with every setting that could lead elsewhere taken away.
#pragma once

#include <list>

#include "tests/support/hub_server.h"
#include "tests/support/testing.h"

namespace infer::test {

/// Programs started while it lives inherit the settings.
struct PrivateHub {
  HubServer server;
  Scratch home;  ///< HF_HOME
  std::list<ScopedVariable> variables;

  PrivateHub() {
    variables.emplace_back("HF_ENDPOINT", server.url().c_str());
    variables.emplace_back("HF_HOME", home.path().c_str());
    variables.emplace_back("OLLAMA_MODELS", (home / "ollama").c_str());
    variables.emplace_back("INFER_OLLAMA_REGISTRY", server.url().c_str());
    variables.emplace_back("INFER_OLLAMA_CACHE", (home / "pulled").c_str());
    variables.emplace_back("INFER_DISK_CACHE", (home / "prompts").c_str());
    variables.emplace_back("INFER_REPACK_CACHE", (home / "repacked").c_str());
    variables.emplace_back("no_proxy", "*");
    for (const char* name : {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN",
                             "HF_TOKEN_PATH", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "HF_HUB_DOWNLOAD_TIMEOUT"}) {
      variables.emplace_back(name, nullptr);
    }
  }
};

}  // namespace infer::test

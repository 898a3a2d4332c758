// Streams a model's answer. Usage: answer MODEL QUESTION
#include <infer/engine.h>

#include <iostream>

int main(int count, char** arguments) try {
  if (count != 3) throw std::invalid_argument("give a model and a question");
  const infer::Model model(arguments[1]);
  infer::Engine engine(model);

  const infer::Message question[] = {{"user", arguments[2]}};
  engine.submit({.prompt = model.chat_prompt(question), .sampling = {.temperature = 0}, .new_text = true});
  while (!engine.idle()) {
    for (const infer::Update& update : engine.step()) std::cout << update.text << std::flush;
  }
  std::cout << '\n';
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}

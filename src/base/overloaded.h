// A visitor for std::visit, made of one lambda for each alternative.
#pragma once

namespace infer {

template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace infer

// How long drafts are, and where they come from.
#include <numeric>
#include <random>

#include "engine/lookup.h"
#include "tests/support/testing.h"

namespace infer::test {
namespace {

using Tokens = std::vector<Token>;
using Chances = std::vector<double>;

Tokens range_of(Token first, Token end) {
  Tokens tokens(end - first);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

size_t planned(const Chances& chances, const StepCosts& costs = StepCosts(0.2), double draft_cost = 0) {
  return plan_drafts(std::array{std::span(chances)}, {costs, 1, kLongestDraft}, draft_cost).lengths[0];
}

Tokens drafts(Lookup& lookup, const Tokens& tokens) {
  Draft draft;
  lookup.propose(tokens, kLongestDraft, draft);
  draft.tokens.resize(planned(draft.chances));
  return draft.tokens;
}

TEST(Drafts, AreLongerTheLikelierAndCheaperTheyAre) {
  const auto length = [](double chance, double cost) { return planned(Chances(100, chance), StepCosts(0.2), cost); };
  EXPECT_EQ(length(0.2, 0), 0);
  EXPECT_GT(length(0.6, 0), 0);
  EXPECT_GT(length(0.9, 0), length(0.6, 0));
  EXPECT_LT(length(0.9, 0.3), length(0.9, 0));
  EXPECT_EQ(length(1, 0), 64);
  EXPECT_EQ(length(1, 1), 0);
}

TEST(Drafts, GoToTheLikeliestSequencesAsFarAsTheStepHasRoom) {
  const Chances sure(64, 0.99);
  const Chances unsure(64, 0.1);
  const std::array all = {std::span(unsure), std::span(sure), std::span<const double>()};
  const StepCosts costs(0.1);
  EXPECT_EQ(plan_drafts(all, {costs, 3, 5}).lengths, (std::vector<size_t>{0, 5, 0}));
  // 15 rows cost 2.4, which is twice the cost of 3.
  EXPECT_NEAR(plan_drafts(all, {costs, 3, 60}).lengths[1], 12, 1);
}

/// Steps take as long as on a machine whose load drifts, and which another program holds up now and then.
TEST(StepCosts, AreLearnedFromTheStepsThatDraftsMake) {
  const auto learned_length = [](double token_cost, double chance) {
    StepCosts costs;
    std::mt19937 random;
    for (int step = 0; step < 600; ++step) {
      const size_t rows = 1 + (step % 3 == 0 ? planned(Chances(64, chance), costs) : 0);
      const double load = (1 + step / 200.0) * (random() % 20 == 0 ? 3 : 1);
      costs.record(rows, load * (1 + token_cost * (rows - 1)));
    }
    return planned(Chances(64, chance), costs);
  };
  EXPECT_EQ(learned_length(0.8, 0.6), 0);
  EXPECT_NEAR(learned_length(0.3, 0.8), planned(Chances(64, 0.8), StepCosts(0.3)), 2);
  EXPECT_GT(learned_length(0.01, 0.9), 1.2 * planned(Chances(64, 0.9), StepCosts(0.1)));
}

TEST(Lookup, FollowsACopyAndGrowsBolder) {
  Tokens tokens = range_of(0, 400);
  const AnswerIndex answers;
  Lookup lookup(tokens, answers, {});
  EXPECT_EQ(drafts(lookup, tokens), Tokens{});
  for (const Token token : range_of(50, 56)) tokens.push_back(token);
  const Tokens early = drafts(lookup, tokens);
  ASSERT_FALSE(early.empty());
  EXPECT_EQ(early, range_of(56, 56 + static_cast<Token>(early.size())));
  for (const Token token : range_of(56, 250)) tokens.push_back(token);
  Draft late;
  lookup.propose(tokens, kLongestDraft, late);
  EXPECT_EQ(late.tokens, range_of(250, 314));
  EXPECT_EQ(planned(late.chances, StepCosts(0.1)), 64);

  for (const Token token : {1000, 1001, 1002, 252, 253}) tokens.push_back(token);  // an edit
  const Tokens resumed = drafts(lookup, tokens);
  EXPECT_GT(resumed.size(), early.size());
  EXPECT_EQ(resumed, range_of(254, 254 + static_cast<Token>(resumed.size())));
}

TEST(Lookup, StopsDraftingWhereMatchesMislead) {
  Tokens tokens = {1, 2, 3, 100};
  const AnswerIndex answers;
  Lookup lookup(tokens, answers, {});
  size_t drafted = 0;
  for (Token fresh = 101; fresh < 200; ++fresh) {
    for (const Token token : {1, 2, 3}) tokens.push_back(token);
    drafted += drafts(lookup, tokens).empty() ? 0 : 1;
    tokens.push_back(fresh);
  }
  EXPECT_GT(drafted, 0);
  EXPECT_LT(drafted, 10);
}

TEST(Lookup, DraftsFromTheSameOwnersAnswersUntilTheyGiveWay) {
  AnswerIndex answers(1000);
  const auto drafted_for = [&](const Digest& owner) {
    Lookup lookup(range_of(0, 20), answers, owner);
    return drafts(lookup, range_of(0, 20));
  };
  answers.add({1}, range_of(0, 23));
  answers.add({2}, range_of(100, 200));
  EXPECT_EQ(drafted_for({1}), range_of(20, 23));
  EXPECT_EQ(drafted_for({2}), Tokens{});
  answers.add({1}, range_of(1000, 1990));
  EXPECT_EQ(drafted_for({1}), Tokens{});
}

TEST(Lookup, NeverRunsOnIntoTheNextOwnersAnswer) {
  AnswerIndex answers(1000);
  answers.add({1}, range_of(0, 40));
  answers.add({2}, range_of(100, 200));
  for (const Token end : {35, 40}) {  // it breaks off near the end, or at it
    Tokens tokens = range_of(0, 20);
    Lookup lookup(tokens, answers, {1});
    for (const Token token : range_of(20, end)) tokens.push_back(token);
    for (const Token guess : {999, 100, 101, 102}) {
      tokens.push_back(guess);
      Draft draft;
      lookup.propose(tokens, kLongestDraft, draft);
      EXPECT_TRUE(std::ranges::all_of(draft.tokens, [](Token token) { return token < 40; })) << guess;
    }
  }
}

TEST(AnswerIndex, NeverLeadsToAnotherOwnersAnswerThoughHashesCollide) {
  AnswerIndex answers(64);
  for (Token first = 0; first < 500; first += 25) {
    answers.add({static_cast<uint8_t>(first % 2)}, range_of(first, first + 25));
    for (Token token = 0; token < 500; ++token) {
      const auto place = answers.find({0}, range_of(token, token + 3));
      const Token found = place ? answers.at(*place) : AnswerIndex::kNone;
      ASSERT_TRUE(found == AnswerIndex::kNone || found / 25 % 2 == 0);
    }
  }
}

}  // namespace
}  // namespace infer::test

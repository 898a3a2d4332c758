// That the grammar has the valid texts, and no others. tests/serve checks a model's answers with Python's jsonschema.
#include "sample/schema/schema.h"

#include <nlohmann/json.hpp>

#include <regex>

#include "base/format.h"
#include "tests/sample/languages.h"
#include "tests/support/testing.h"

namespace infer::grammar {
namespace {

Texts of(std::string_view schema) {
  return Texts([&](Grammar& grammar) { return add_schema(parse_json(schema, "the schema"), grammar); });
}

TEST(Schema, ObjectsHaveTheirRequiredKeysInOrder) {
  of(R"({"properties": {"a": {"type": "null"}, "b": {"const": 1}, "c": {"type": "boolean"}}, "required": ["b"]})")
      .expect({R"({"b": 1})", R"({"a": null, "b": 1, "c": true})", R"({"b": 1, "c": false})"},
              {"{}", R"({"a": null})", R"({"b": 2})", R"({"b": 1, "d": 1})", R"({, "b": 1})", R"({"b": 1, })"});
  of(R"({"properties": {"a": {"const": 1}}, "additionalProperties": {"type": "null"}, "minProperties": 1, "maxProperties": 2})")
      .expect({R"({"a": 1})", R"({"ab": null, "": null})", R"({"a": 1, "b": null})"},
              {"{}", R"({"a": null})", R"({"\u0061": null})", R"({"a": 1, "b": null, "c": null})"});
  of(R"({"patternProperties": {"^x": {"type": "integer"}}, "propertyNames": {"maxLength": 2}})")
      .expect({"{}", R"({"x": 1, "xy": 2})"}, {R"({"x": null})", R"({"xyz": 1})"});
}

TEST(Schema, AFreeStringHasAllOfJsonsEscapes) {
  of(R"({"type": "string"})").expect({R"("\u6e2f \/ \ud83d\ude00 \n")"}, {R"("\ud83d")", R"("\x41")"});
}

TEST(Schema, ArraysHaveTheirBounds) {
  of(R"({"items": {"const": 0}, "minItems": 2, "maxItems": 3})")
      .expect({"[0, 0]", "[0, 0, 0]"}, {"[]", "[0]", "[0, 0, 0, 0]"});
  for (const char* tuple :
       {R"({"prefixItems": [{"const": 1}, {"const": 2}], "items": {"const": 3}, "minItems": 1})",
        R"({"items": [{"const": 1}, {"const": 2}], "additionalItems": {"const": 3}, "minItems": 1})"})
    of(tuple).expect({"[1]", "[1, 2, 3, 3]"}, {"[]", "[2]", "[1, 3]"});
  of(R"({"items": {"enum": [1, 2, 3, 1]}, "uniqueItems": true, "minItems": 2})")
      .expect({"[1, 3]", "[3, 1, 2]"}, {"[1]", "[1, 1]", "[1, 2, 1]"});
  of(R"({"type": "array", "items": false})").expect({"[]"}, {"[1]"});
}

TEST(Schema, CombinesAndRefersToItself) {
  of(R"({"$ref": "#/$defs/a%20b", "$defs": {"a b": {"anyOf": [{"type": "null"}, {"items": {"$ref": "#"}}]}}})")
      .expect({"null", "[[null, []], null]"}, {"[[1]]", "[[]"});
  of(R"({"allOf": [{"enum": [1, 5, "long", "x", null]}, {"type": ["integer", "string"]}], "minimum": 2, "maxLength": 2})")
      .expect({"5", R"("x")"}, {"1", R"("long")", "null"});
  of(R"({"oneOf": [{"type": "null"}, {"type": "object", "properties": {"k": {"const": 1}}, "required": ["k"]},
                   {"type": "object", "properties": {"k": {"enum": [2, 3]}}, "required": ["k"]}]})")
      .expect({"null", R"({"k": 1})", R"({"k": 3})"}, {"{}"});
  of("true").expect({R"({"a": [1.5e-3, "\n", {}], "b": false})"}, {"", "01", "[1,]", "nul"});
}

TEST(Schema, ConstantsAreComparedByValue) {
  of(R"({"enum": [10.0, 12, 1e-7], "multipleOf": 5})").expect({"10.0"}, {"12", "1e-07"});
  of(R"({"items": {"enum": [{"a": 1, "b": 2}, {"b": 2.0, "a": 1}]}, "uniqueItems": true})")
      .expect({R"([{"a":1,"b":2}])"}, {R"([{"a":1,"b":2}, {"b":2.0,"a":1}])"});
  of(R"({"enum": [[1], [1, 2], ["a"], {"a": 1}, {"b": 1}], "items": {"type": "integer"}, "maxItems": 1, "required": ["a"]})")
      .expect({"[1]", R"({"a": 1})"}, {"[]", "[2]", "[1, 2]", R"(["a"])", R"({"b": 1})", R"({"a": 1, "b": 1})"});
  of(R"({"type": "integer", "format": "int32"})").expect({"-2147483648"}, {"2147483648"});
}

TEST(Schema, ClassesHoldInEachDialect) {
  of(R"({"pattern": "^\\W[^\\d](?!\\w).\\ud83d\\ude00$"})")
      .expect({R"("-é-😀")"}, {R"("éé-😀")", R"("-٣-😀")", R"("--é😀")"});
}

TEST(Schema, StringsCountCharacters) {
  of(R"({"minLength": 2, "maxLength": 3})")
      .expect({R"("é😀")", R"("\n\ud83d\ude00\/")"},
              {R"("😀")", R"("\ud83d\ude00")", R"("abcd")", "\"a\n\"", R"("a\ud83d")"});
  of(R"({"pattern": "^[\"\\\\\\t]+$", "maxLength": 3})").expect({R"("\"\\\t")"}, {R"(""")", R"("\t\t\t\t")"});
  of(R"({"format": "date"})")
      .expect({R"("2024-02-29")", R"("2000-02-29")", R"("1999-12-31")"},
              {R"("1900-02-29")", R"("2023-02-29")", R"("2024-04-31")"});
}

TEST(Schema, PatternsMatchAsTheStandardLibrarysDo) {
  for (const char* pattern :
       {"a1", "^a|1$", R"(^(a+\.?){2,3}$)", R"(^(?!\.)(?!.*\.\.)[\w.]*\d$)", R"((?=.*a)^\D{2}(1|$))",
        "^[^a-z]*?(?:a|)$", R"(^(?!^[.]*$)1*\.?\d*$)", "a(?!1).", R"((^a)?1\S)", R"(\ba1\b)", R"(1\B)",
        R"(^((?!a1).)*$)", R"((\.|^)a{2})", R"(^(a(?=1)|1){2,3})"}) {
    Texts texts = of(dump_json({{"pattern", pattern}}));
    const std::regex same(pattern);
    for (const std::string& text : texts_over("a1.", 5))
      ASSERT_EQ(texts.has('"' + text + '"'), std::regex_search(text, same)) << pattern << " " << text;
  }
}

TEST(Schema, NumbersLieWithinTheirBounds) {
  const std::vector<double> bounds = {-120, -10.25, -1, -0.5, 0, 0.05, 7, 99.5, 100, 109};
  for (const double least : bounds) {
    for (const double most : {least, least + 0.5, least + 111}) {
      for (const bool is_open : {false, true}) {
        Json schema = {{is_open ? "exclusiveMinimum" : "minimum", least},
                       {is_open ? "exclusiveMaximum" : "maximum", most}};
        Texts numbers = of(dump_json(schema));
        schema.update({{"type", "integer"}, {"multipleOf", is_open ? 3 : 1}});
        Texts integers = of(dump_json(schema));
        for (int quarters = -500; quarters < 900; ++quarters) {
          const double value = quarters / 4.0;
          const bool is_in = is_open ? least < value && value < most : least <= value && value <= most;
          ASSERT_EQ(numbers.has(str("{:.2f}", value)), is_in) << schema << value;
          ASSERT_EQ(numbers.has(str("{}", value)), is_in) << schema << value;
          ASSERT_EQ(integers.has(str("{}", value)), is_in && quarters % (is_open ? 12 : 4) == 0) << schema << value;
        }
      }
    }
  }
  of(R"({"exclusiveMaximum": 100000})").expect({"99999.99"}, {"99999.9999999999999", "1e9"});
  of(R"({"type": "integer", "maximum": 9007199254740993})")
      .expect({"9007199254740993"}, {"9007199254740994", "-0", "00"});
}

TEST(Schema, NumbersWithBoundsMayHaveAnExponent) {
  for (const auto& [least, most] : {std::pair{0.0, 1e24}, {-250.0, -0.0125}, {1.5e-7, 1.0}, {-1.0, 120.0}}) {
    Texts numbers = of(dump_json({{"exclusiveMinimum", least}, {"maximum", most}}));
    for (const char* mantissa : {"1", "-1", "1.5", "1.51", "-1.25", "12", "-2.5", "-249.9", "120.0", "6.022"}) {
      for (int exponent = -10; exponent < 26; ++exponent) {
        for (const std::string& spelled : {str("{}e{}", mantissa, exponent), str("{}E{:+03}", mantissa, exponent)})
          ASSERT_EQ(numbers.has(spelled), least < std::stod(spelled) && std::stod(spelled) <= most) << spelled << most;
      }
    }
  }
  of(R"({"type": "integer"})").expect({"18446744073709551615", "-9223372036854775808"}, {std::string(50, '1')});
}

TEST(Schema, MultiplesAreThoseOfDecimalArithmetic) {
  for (const int thousandths : {1, 10, 125, 250, 300, 500, 2500}) {
    Texts numbers = of(dump_json({{"multipleOf", thousandths / 1000.0}}));
    for (int value = -600; value < 5100; value += value < 600 ? 1 : 25) {
      for (const std::string& spelled :
           {str("{}", value / 1000.0), str("{:.{}f}", value / 1000.0, value % 10 == 0 ? 2 : 3)})
        ASSERT_EQ(numbers.has(spelled), value % thousandths == 0) << spelled << " by " << thousandths;
    }
  }
  of(R"({"multipleOf": 0.5})").expect({"1.50"}, {"1.500"});
  of(R"({"multipleOf": 86400000})").expect({"0", "-172800000"}, {"86400", "86400001", "43200000"});
}

TEST(Schema, PatternsHaveFlagsPropertiesAndALookBehind) {
  of(R"({"pattern": "(?i)^ab[^c](?-i:d)$"})").expect({R"("AbXd")"}, {R"("abCd")", R"("abxD")"});
  of(R"({"pattern": "^[\\p{Lu}\\p{Script=Han}]\\P{Letter}$"})").expect({R"("É1")", R"("字 ")"}, {R"("é1")", R"("Éé")"});
  of(R"({"pattern": "^[a-z-]+(?<!-)$"})").expect({R"("-a-b")"}, {R"("a-")"});
}

TEST(Schema, ALimitOnTheLengthHoldsBesideAPattern) {
  const char* pattern = R"(^(a1|\.{3})*a?$)";
  const std::regex same(pattern);
  for (const size_t most : {0, 2, 5}) {
    Texts texts = of(dump_json({{"pattern", pattern}, {"minLength", most / 2}, {"maxLength", most}}));
    for (const std::string& text : texts_over("a1.", 6)) {
      const bool is_in = std::regex_search(text, same) && text.size() >= most / 2 && text.size() <= most;
      ASSERT_EQ(texts.has('"' + text + '"'), is_in) << most << " " << text;
    }
  }
}

TEST(Schema, NothingRepeatsInASet) {
  of(R"({"uniqueItems": true})")
      .expect({"[]", R"(["a", "ab", "", "a,", "]", "\"", 1, "1", true, [1, 1], [1], {"a": 1}, {"a": 2}])"},
              {R"(["a", "b", "a"])", R"(["/", "\/"])", R"(["a", "\u0061", 1])", "[100, 1e2]", "[0, -0.0]", "[[], []]",
               R"([{"a": 1, "b": [2]}, {"b": [2.0], "a": 1}])"});
  of(R"({"items": {"uniqueItems": true}})").expect({"[[1, 2], [1, 2]]"}, {"[[1, 2], [2, 2]]"});
  of(R"({"anyOf": [{"uniqueItems": true}, {"items": {"const": 1}}]})").expect({"[1, 1]", "[1, 2]"}, {"[1, 1, 2]"});
  of(R"({"minProperties": 2})").expect({R"({"a": 1, "b": {"a": 1}})"}, {R"({"a": 1})", R"({"a": 1, "a": 2})"});
  of(R"({"items": {"type": "boolean"}, "uniqueItems": true, "minItems": 3})").expect({}, {"[true, false, true]"});
}

TEST(Schema, AValueSatisfiesOnlyOneBranchOfOneOf) {
  of(R"({"oneOf": [{"type": "integer"}, {"type": "number", "minimum": 2}]})").expect({"1", "2.5"}, {"2", "3.0", "1.5"});
  of(R"({"properties": {"a": {}, "b": {}}, "oneOf": [{"required": ["a"]}, {"required": ["b"]}]})")
      .expect({R"({"a": 1})", R"({"b": 1})"}, {"{}", R"({"a": 1, "b": 1})"});
  of(R"({"oneOf": [{"properties": {"a": {}}, "additionalProperties": false},
                   {"properties": {"b": {}}, "additionalProperties": false}]})")
      .expect({R"({"a": 1})", R"({"b": 1})"}, {"{}", "1"});
  of(R"({"oneOf": [{"properties": {"k": {"const": 1}, "a": {}}}, {"properties": {"k": {"const": 2}}}]})")
      .expect({R"({"k": 1, "a": 1})", R"({"k": 2})"}, {"{}", R"({"a": 1})"});
  of(R"({"oneOf": [{"items": {"type": "string"}}, {"items": {"type": "null"}}]})")
      .expect({R"([""])", "[null]"}, {"[]"});
}

TEST(Schema, DeniesAndHasConditions) {
  of(R"({"not": {"enum": [null, true, 1.5, "a"]}})")
      .expect({"false", "1", R"("ab")", "[]"}, {"null", "true", "1.50", "15e-1", R"("a")", R"("\u0061")"});
  of(R"({"type": "string", "not": {"pattern": "^\\d"}})").expect({R"("a1")"}, {R"("1a")", R"("٣")"});
  of(R"({"type": "integer", "if": {"minimum": 10}, "then": {"multipleOf": 10}, "else": {"not": {"multipleOf": 2}}})")
      .expect({"9", "20"}, {"8", "11"});
  of(R"({"type": "integer", "not": {"oneOf": [{"multipleOf": 2}, {"multipleOf": 3}]}})").expect({"5", "6"}, {"2", "3"});
  for (const char* keyword : {"dependentRequired", "dependencies"}) {
    of(str(R"({{"properties": {{"a": {{}}, "b": {{}}}}, "{}": {{"a": ["b"]}}}})", keyword))
        .expect({"{}", R"({"b": 1})", R"({"a": 1, "b": 1})"}, {R"({"a": 1})"});
  }
}

TEST(Schema, WhatIsUnevaluatedIsWhatNoSchemaWithinNames) {
  of(R"({"allOf": [{"properties": {"a": {}}}], "unevaluatedProperties": {"type": "null"}})")
      .expect({R"({"a": 1, "b": null})"}, {R"({"a": 1, "b": 1})"});
  of(R"({"properties": {"b": {}}, "allOf": [{"properties": {"a": {}}, "unevaluatedProperties": false}]})")
      .expect({R"({"a": 1})"}, {R"({"b": 1})"});
  of(R"({"properties": {"k": {}}, "if": {"properties": {"k": {"const": 1}}}, "then": {"properties": {"a": {}}},
         "unevaluatedProperties": false})")
      .expect({R"({"k": 1, "a": 1})", R"({"k": 2})"}, {R"({"k": 2, "a": 1})"});
  of(R"({"allOf": [{"prefixItems": [{"const": 1}]}], "unevaluatedItems": {"const": 2}})")
      .expect({"[1]", "[1, 2, 2]"}, {"[1, 1]", "[2]"});
}

TEST(Schema, AnArrayContainsItems) {
  of(R"({"items": {"type": "string"}, "contains": {"const": "a"}})").expect({R"(["a", "b"])"}, {"[]", R"(["b"])"});
  of(R"({"allOf": [{"contains": {"const": 1}}, {"contains": {"const": 2}}]})").expect({"[1, 2, 3]"}, {"[1]", "[2, 2]"});
  of(R"({"prefixItems": [{"const": 0}], "contains": {"const": 1}, "minContains": 2, "maxContains": 2})")
      .expect({"[0, 1, 1]"}, {"[0, 1]", "[0, 1, 1, 1]"});
  of(R"({"contains": {}, "maxContains": 0})").expect({}, {"[]", "[1]"});
  of(R"({"type": "array", "not": {"contains": {"const": 1}}})").expect({"[]", "[2, 3]"}, {"[2, 1]"});
}

TEST(Schema, OpenObjectsAreToldApart) {
  of(R"({"oneOf": [{"type": "object", "properties": {"a": {"type": "string"}}},
                   {"type": "object", "properties": {"b": {"type": "string"}}}]})")
      .expect({R"({"a": "", "b": 1})", R"({"a": 1})"}, {"{}", R"({"a": ""})", R"({"a": 1, "b": 1})"});
  of(R"({"oneOf": [{"additionalProperties": {"type": "string"}}, {"additionalProperties": {"type": "integer"}}]})")
      .expect({R"({"a": ""})", R"({"a": 1, "b": 2})"}, {"{}", R"({"a": "", "b": 1})"});
}

TEST(Schema, ManyConditionsMayDependOnOneProperty) {
  for (const Json& tag : {Json::array(), Json::array({"k"})}) {
    Json schema = {{"properties", {{"k", {{"type", "integer"}}}}}, {"required", tag}};
    for (int i = 0; i < 24; ++i) {
      schema["allOf"].push_back(
          {{"if", {{"properties", {{"k", {{"const", i}}}}}}}, {"then", {{"required", Json::array({str("p{}", i)})}}}});
    }
    of(dump_json(schema))
        .expect({R"({"k": 0, "p0": 1})", R"({"k": 23, "p23": 1})", R"({"k": 24})"}, {R"({"k": 7})", "{}"});
  }
}

TEST(Schema, ALargeDivisorHasItsLeastMultiples) {
  of(R"({"type": "integer", "multipleOf": 65536})").expect({"0", "-65536", "16777216"}, {"65537", "32768"});
  of(R"({"multipleOf": 1048576, "exclusiveMinimum": 1099511627776})").expect({"1099512676352"}, {"1099511627776"});
  of(R"({"multipleOf": 0.123456789})").expect({"0.246913578"}, {"0.246913579"});
}

TEST(Schema, PatternsHaveLinesPosixClassesAndAnEnding) {
  of(R"({"pattern": "^[a-z3-]{3,63}(?<!-s3alias)(?<!x)$"})")
      .expect({R"("a-s3aliass")", R"("s3alias")"}, {R"("a-s3alias")", R"("abx")", R"("ab")"});
  of(R"({"type": "string", "not": {"pattern": "(?<=ab|c)$"}})").expect({R"("b")"}, {R"("ab")", R"("c")", R"("c\n")"});
  of(R"({"pattern": "^[[:alpha:]_][^[:digit:]]\\p{Print}$"})")
      .expect({R"("Za~")"}, {R"("1a~")", R"("a1~")", R"("aa\t")"});
  of(R"({"pattern": "(?m)^a$"})").expect({R"("a")", R"("b\na\nc")"}, {R"("ba")", R"("b\nac")"});
}

TEST(Schema, AValueMayItselfBeASchema) {
  of(R"({"$ref": "http://json-schema.org/draft-07/schema#"})")
      .expect({"{}", R"({"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]})"},
              {"1", R"({"type": "text"})", R"({"required": ["a", "a"]})"});
  of(R"({"not": {"$ref": "https://json-schema.org/draft/2020-12/schema"}})")
      .expect({"1"}, {"true", R"({"minimum": 1})"});
}

TEST(Schema, TakesAnnotationsAndOlderSpellings) {
  of(R"({"type": "string", "format": "json", "x-order": 1, "contentMediaType": "a/b", "enum": null})")
      .expect({R"("red")"}, {"1"});
  of(R"({"type": "integer", "format": "uint8", "minimum": 1, "exclusiveMinimum": true})").expect({"2"}, {"1"});
  of(R"({"properties": {"a": {"type": "null", "required": true}}, "required": null})")
      .expect({R"({"a": null})"}, {"{}"});
  of(R"({"$id": "https://example.com/a", "prefixItems": [{"$ref": "b"}, {"$ref": "#two"}], "$defs": {
          "n": {"$anchor": "two", "const": 2},
          "b": {"$id": "https://example.com/b", "$ref": "#/$defs/n", "$defs": {"n": {"const": 1}}}}})")
      .expect({"[1, 2]"}, {"[2, 2]", "[1, 1]"});
}

TEST(Schema, APartCountsEachTimeThatItIsReferredTo) {
  const auto often = [](const std::string& item, size_t count) {
    return join(std::vector<std::string>(count, item), ", ");
  };
  const auto referred_to = [&](const std::string& part) {
    return R"({"anyOf": [)" + often(R"({"$ref": "#/$defs/a"})", 400) + R"(], "$defs": {"a": )" + part + "}}";
  };
  const std::string name(100'000, 'x');
  const std::string long_reference = R"({"$ref": "#/$defs/a/$defs/)" + name + R"(", "$defs": {")" + name + R"(": {}}})";
  const std::string long_required = R"({"type": "null", "required": [)" + often(R"("x")", 30'000) + "]}";
  const std::string long_type = R"({"type": [)" + often(R"("null")", 1000) + "]}";
  const std::string repeats = "{" + often(R"("title": "")", 1000) + "}";
  EXPECT_REFUSED(of(referred_to(long_reference)), "too large");
  EXPECT_REFUSED(of(referred_to(long_required)), "too large");
  EXPECT_REFUSED(of(referred_to(long_type)), "'type'");
  EXPECT_REFUSED(of(referred_to(repeats)), "twice");
}

TEST(Schema, WhatIsNotEnforcedIsRefusedByName) {
  const std::vector<std::array<const char*, 2>> cases = {
      {R"({"type": "object", "not": {"unevaluatedProperties": false}})", "'unevaluatedProperties'"},
      {R"({"$dynamicRef": "#a"})", "'$dynamicRef'"},
      {R"({"type": "array", "not": {"uniqueItems": true}})", "'uniqueItems'"},
      {R"({"not": {"const": [1]}})", "'const'"},
      {R"({"multipleOf": 0})", "'multipleOf'"},
      {R"({"minLength": "2"})", "'minLength'"},
      {R"({"type": "text"})", "'type'"},
      {R"({"const": 123456789012345678901234567890})", "too large"},
      {R"({"pattern": "[[:vowel:]]"})", "'vowel'"},
      {R"({"pattern": "a|b(?<!ab)$"})", "looking behind"},
      {R"({"pattern": "(?<!ab)(?<!c)d$"})", "looking behind"},
      {R"({"pattern": "\\p{Colour}"})", "'Colour'"},
      {R"({"$ref": "other.json"})", "$ref"},
      {R"({"anyOf": [{"$ref": "#/a"}]})", "$ref"},
      {R"({"properties": {"a": 1}})", "where a schema should"},
      {R"({"pattern": "(a)\\1"})", "\\1 is not supported"},
      {R"({"pattern": "(?<=ab)c"})", "looking behind"},
      {R"({"pattern": "(a?){1,1500}a?a?a?a?a?a?b.{30}$"})", "too large"}};
  for (const auto& each : cases) EXPECT_REFUSED(of(each[0]), each[1]);
}

}  // namespace
}  // namespace infer::grammar

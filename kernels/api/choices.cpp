#include "api/choices.hpp"

#include "api/cards.hpp"

namespace thinmm::api {
namespace {

// Bounds the memory of a plan that sees ever new row ranges.
constexpr std::size_t kMaxRememberedChoices = 4096;

}  // namespace

std::shared_ptr<const Choices> ChoiceCache::choices_for(const Problem& problem, cudaStream_t stream) const {
  const std::optional<int> sms = gpu::green_sms_of(stream);
  const std::scoped_lock lock(mutex_);
  Place& place = sms && *sms < whole_card().card().sms ? place_of(*sms) : whole_;
  if (place.remembered.size() > kMaxRememberedChoices) place.remembered.clear();
  const Problem key = place.dispatcher->key_of(problem);
  std::shared_ptr<const Choices>& choices = place.remembered[{key.m, key.first_row, key.rows}];
  if (!choices) choices = std::make_shared<const Choices>(choose(place, key));
  return choices;
}

void ChoiceCache::force(const std::optional<Route>& route) {
  const std::scoped_lock lock(mutex_);
  forced_ = route;
  whole_.remembered.clear();
  for (auto& [sms, part] : parts_) part.remembered.clear();
}

Choices ChoiceCache::choose(const Place& place, const Problem& key) const {
  if (forced_) return {place.dispatcher, {place.dispatcher->choice_of(*forced_, key, "forced")}};
  return {place.dispatcher, place.dispatcher->choose(key)};
}

ChoiceCache::Place& ChoiceCache::place_of(int sms) const {
  Place& place = parts_[sms];
  if (!place.dispatcher) {
    place.dispatcher =
        std::make_shared<const dispatch::Dispatcher>(whole_card().on_part(part_of(whole_card().card(), sms)));
  }
  return place;
}

}  // namespace thinmm::api

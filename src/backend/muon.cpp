#include "backend/muon.hpp"

#include <cmath>
#include <tuple>
#include <utility>

namespace trainer::muon {
namespace {

/// A step turns a singular value s into a s + b s^3 + c s^5.
constexpr float a = 3.4445F, b = -4.775F, c = 2.0315F;

/// Counts a symmetric product at half the cost.
double flops_of(const Filter& filter) {
  const double side = filter.side();
  return side * (3.0 * filter.range.size + newton_schulz_products().size() * side * side);
}

std::vector<Filter> trained_filters(const Network& network) {
  std::vector<Filter> filters;
  for (const Parameter& parameter : network.parameters) {
    if (parameter.role != Role::filter || parameter.range.offset < network.trained().offset) continue;
    const int rows = static_cast<int>(parameter.shape[0]);
    filters.push_back({parameter.range, rows, static_cast<int>(parameter.range.size / rows)});
  }
  return filters;
}

}  // namespace

std::vector<Product> newton_schulz_products() {
  using O = Operand;
  const auto polynomial_into = [](O result) { return Product{result, O::gram, O::gram, c, b, a}; };
  // A step would multiply X by a polynomial P of its Gram matrix G. Instead G becomes P G P, and the
  // polynomials are multiplied together.
  return {polynomial_into(O::transform),           {O::spare, O::transform, O::gram},
          {O::gram, O::spare, O::transform},       polynomial_into(O::polynomial),
          {O::spare, O::polynomial, O::gram},      {O::gram, O::spare, O::polynomial},
          {O::spare, O::polynomial, O::transform}, polynomial_into(O::polynomial),
          {O::transform, O::polynomial, O::spare}};
}

float Filter::direction_scale() const {
  return 0.2F * std::sqrt(static_cast<float>(std::max(rows, columns)));
}

Layout::Layout(const Plan& plan) {
  if (!plan.uses_muon) return;
  filters = trained_filters(plan.network);
  const auto key = [](const Filter& filter) {
    return std::tuple(filter.side(), filter.range.size, filter.rows, filter.range.offset);
  };
  std::sort(filters.begin(), filters.end(),
            [&](const Filter& x, const Filter& y) { return key(x) > key(y); });

  // The costliest filter that is left goes to the owner with the least work.
  const MuonGroup* const group = plan.muon_group;
  std::vector<double> work(group != nullptr ? group->owners() : 1);
  std::vector<std::size_t> filled(work.size()), owners;
  for (Filter& filter : filters) {
    const std::size_t owner = owners.emplace_back(std::min_element(work.begin(), work.end()) - work.begin());
    work[owner] += flops_of(filter);
    filter.is_own = group == nullptr || group->index() == static_cast<int>(owner);
    filter.offset = std::exchange(filled[owner], filled[owner] + aligned(filter.range.size));
  }
  share_size = *std::max_element(filled.begin(), filled.end());
  size = share_size * work.size();
  for (std::size_t i = 0; i < filters.size(); ++i) filters[i].offset += owners[i] * share_size;
}

}  // namespace trainer::muon

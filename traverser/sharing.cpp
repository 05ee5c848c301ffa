#include "traverser/sharing.h"

#include <algorithm>
#include <cmath>

namespace canopy::traversal {
namespace {

// A smaller relative change of speed is rounding, and does not spread.
constexpr double kNegligibleChange = 1e-13;
// Missing an equal group costs time, never accuracy.
constexpr std::size_t kMostGroupsSearched = 64;

}  // namespace

ResourceId Sharing::add_resource(double capacity, std::shared_ptr<const SlowdownModel> model) {
  resources_.push_back({capacity > 0 ? capacity : 0, std::move(model)});
  return static_cast<ResourceId>(resources_.size() - 1);
}

[[gnu::flatten]] void Sharing::begin(double now, ActivityId activity, double work, double full_speed,
                                     std::span<const Demand> demands) {
  const GroupId id = group_for(now, full_speed, demands);
  Group& group = groups_[id];
  touch(group, id, now);
  group.members.push({group.progress + work, activity});
  if (group.members.size() > 1) std::push_heap(group.members.begin(), group.members.end());
  for (const Use& use : group.uses) count_members(group, use, 1);
}

[[gnu::flatten]] void Sharing::take_ended(double now, double horizon, Buffer<ActivityId>& ended) {
  while (agenda_.first_time() <= horizon) {
    const GroupId id = agenda_.first();
    Group& group = groups_[id];
    const double reached =
        std::max(group.members.front().goal, group.progress + group.speed * (horizon - group.since));
    double count = 0;
    do {
      std::pop_heap(group.members.begin(), group.members.end());
      ended.push(group.members.pop().activity);
      ++count;
    } while (!group.members.empty() && group.members.front().goal <= reached);
    if (group.members.empty()) {
      close_group(id, count);
      continue;
    }
    touch(group, id, now);
    agenda_.set(id, kInfinity);
    for (const Use& use : group.uses) count_members(group, use, -count);
  }
}

[[gnu::flatten]] void Sharing::solve(double now) {
  // The list grows while it is read.
  for (std::size_t next = 0; next < unsolved_.size();) {
    const ResourceId id = unsolved_[next++];
    Resource& resource = resources_[id];
    resource.queued = false;
    if (resource.model) {
      ask_model(id, now);
    } else {
      find_level(id, now);
    }
  }
  unsolved_.clear();

  agenda_.set_each(touched_, [&](GroupId id) {
    Group& group = groups_[id];
    group.touched = false;
    const double left = std::max(0.0, group.members.front().goal - group.progress);
    return group.speed > 0 ? now + left / group.speed : kInfinity;
  });
  touched_.clear();
}

Sharing::GroupId Sharing::group_for(double now, double full_speed, std::span<const Demand> demands) {
  const auto crowd = [&](const Demand& demand) { return resources_[demand.resource].users.size(); };
  std::size_t least = crowd(demands.front());
  for (const Demand& demand : demands.subspan(1)) least = std::min(least, crowd(demand));
  if (least == 0) return open_group(now, full_speed, demands);

  const Demand& quietest = *std::ranges::find(demands, least, crowd);
  const std::span<const User> users = resources_[quietest.resource].users;
  const auto same = [](const Use& use, const Demand& demand) {
    return use.resource == demand.resource && use.amount == demand.amount && use.standing == demand.standing;
  };
  for (const User& user : users.last(std::min(least, kMostGroupsSearched))) {
    if (user.amount != quietest.amount) continue;
    const Group& group = groups_[user.group];
    if (group.full_speed == full_speed && std::ranges::equal(group.uses, demands, same)) return user.group;
  }
  return open_group(now, full_speed, demands);
}

Sharing::GroupId Sharing::open_group(double now, double full_speed, std::span<const Demand> demands) {
  const GroupId id = agenda_.open();
  if (id == groups_.size()) groups_.emplace_back();
  Group& group = groups_[id];
  group.uses.clear();
  double lone_speed = full_speed;
  double least_level = kInfinity;
  for (const auto& [resource_id, amount, standing] : demands) {
    Resource& resource = resources_[resource_id];
    const auto position = static_cast<std::uint32_t>(resource.users.size());
    resource.users.push({id, static_cast<std::uint32_t>(group.uses.size()), amount});
    group.uses.push({resource_id, position, amount, kInfinity, standing});
    if (!resource.model) lone_speed = std::min(lone_speed, resource.capacity / amount);
    least_level = std::min(least_level, resource.level);
  }
  group.full_speed = full_speed;
  group.top_speed = group.lone_speed = lone_speed;
  group.speed = std::min(lone_speed, least_level);
  group.progress = 0;
  group.since = now;
  return id;
}

void Sharing::close_group(GroupId id, double last_members) {
  const Group& group = groups_[id];
  for (const Use& use : group.uses) {
    Resource& resource = resources_[use.resource];
    const User moved = resource.users.pop();
    if (resource.users.empty()) {
      resource.fall_idle();
      continue;
    }
    resource.users[use.position] = moved;
    groups_[moved.group].uses[moved.use].position = use.position;
    count_members(group, use, -last_members);
  }
  agenda_.close(id);
}

void Sharing::abandon_groups() {
  for (Group& group : groups_) {
    if (group.members.empty()) continue;
    group.members.clear();
    for (const Use& use : group.uses) resources_[use.resource].fall_idle();
  }
}

void Sharing::count_members(const Group& group, const Use& use, double change) {
  Resource& resource = resources_[use.resource];
  resource.load += change * use.amount * group.speed;
  if (resource.model || resource.sets_speeds()) enqueue(use.resource);
}

// Books the progress made at the old speed.
void Sharing::touch(Group& group, GroupId id, double now) {
  group.progress += group.speed * (now - group.since);
  group.since = now;
  touched_.push_if(!std::exchange(group.touched, true), id);
}

void Sharing::enqueue(ResourceId id) { unsolved_.push_if(!std::exchange(resources_[id].queued, true), id); }

double Sharing::allowed_speed(const Group& group) const {
  double speed = group.top_speed;
  for (const Use& use : group.uses) speed = std::min(speed, resources_[use.resource].level);
  return speed;
}

void Sharing::set_speed(GroupId id, double speed, ResourceId cause, double now) {
  Group& group = groups_[id];
  if (std::abs(speed - group.speed) <= kNegligibleChange * speed) return;
  touch(group, id, now);
  const double change = (speed - group.speed) * group.size();
  group.speed = speed;
  for (const Use& use : group.uses) {
    if (use.resource == cause) continue;
    Resource& resource = resources_[use.resource];
    resource.load += change * use.amount;
    if (resource.sets_speeds() && !resource.model) enqueue(use.resource);
  }
}

// Users that are stopped below the level leave more for the rest, which raises it.
double Sharing::level_for_claims(double capacity, double at_least) const {
  double level = at_least;
  while (level < kInfinity) {
    double left = capacity;
    double rising = 0;
    for (const auto& [amount, limit] : claims_) {
      const double stopped = limit < level ? amount : 0;
      left -= stopped * limit;
      rising += amount - stopped;
    }
    const double raised = rising > 0 ? left / rising : kInfinity;
    if (raised <= level) break;
    level = raised;
  }
  return level;
}

void Sharing::find_level(ResourceId id, double now) {
  Resource& resource = resources_[id];
  resource.level = kInfinity;  // so that the limits are those of everything else
  claims_.clear();
  double amount = 0;
  double wanted = 0;
  double least_limit = kInfinity;
  for (const User& user : resource.users) {
    const Group& group = groups_[user.group];
    const Claim claim{user.amount * group.size(), allowed_speed(group)};
    amount += claim.amount;
    wanted += claim.amount * claim.limit;
    least_limit = std::min(least_limit, claim.limit);
    claims_.push(claim);
  }
  double level = kInfinity;
  if (wanted > resource.capacity) {
    level = resource.capacity / amount;
    if (least_limit < level) level = level_for_claims(resource.capacity, level);
  }
  resource.load = std::min(wanted, resource.capacity);
  resource.level = level;
  for (std::size_t i = 0; i < claims_.size(); ++i) {
    set_speed(resource.users[i].group, std::min(level, claims_[i].limit), id, now);
  }
}

void Sharing::ask_model(ResourceId id, double now) {
  const Resource& resource = resources_[id];
  if (resource.users.empty()) return;
  model_users_.clear();
  model_speeds_.clear();
  for (const User& user : resource.users) {
    const Group& group = groups_[user.group];
    const auto [exposure, source, law] = group.uses[user.use].standing;
    const double demand = user.amount * group.full_speed;
    for (std::size_t member = 0; member < group.members.size(); ++member) {
      model_users_.push({demand, demand * exposure, source, law});
      model_speeds_.push(1);
    }
  }
  resource.model->relative_speeds(resource.capacity, model_users_, model_speeds_);

  std::size_t first_member = 0;
  for (const User& user : resource.users) {
    Group& group = groups_[user.group];
    const double share = model_speeds_[first_member];
    first_member += group.members.size();
    group.uses[user.use].modelled_speed = (share > 0 ? std::min(share, 1.0) : 0) * group.full_speed;
    group.top_speed = group.lone_speed;
    for (const Use& use : group.uses) group.top_speed = std::min(group.top_speed, use.modelled_speed);
    set_speed(user.group, allowed_speed(group), id, now);
  }
}

}  // namespace canopy::traversal

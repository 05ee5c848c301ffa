#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "predictors/slowdown.h"
#include "traverser/agenda.h"
#include "traverser/buffer.h"
#include "traverser/traverser.h"

namespace canopy::traversal {

// The speeds of the running activities that use shared resources, and when each will end.
//
// Under the default law a full resource has a level: the speed at which it stops its users. An activity runs
// at the least level among its resources. A change has a resource find its level again, given what the
// others allow each user, and spreads to the others only through users whose speed did change. This settles
// on the max-min speeds, the lowest level first, and touches nothing that the change does not reach.
class Sharing {
 public:
  ResourceId add_resource(double capacity, std::shared_ptr<const SlowdownModel> model);
  double capacity(ResourceId resource) const { return resources_[resource].capacity; }

  // Forgets the running activities.
  void reset() {
    if (!agenda_.empty()) abandon_groups();
    agenda_.clear();
  }
  // Speed is work for each unit of time, and demands are for a speed of 1. Each resource appears once.
  void begin(double now, ActivityId activity, double work, double full_speed,
             std::span<const Demand> demands);
  // Appends and removes the activities that end by `horizon`, which counts as `now`.
  void take_ended(double now, double horizon, Buffer<ActivityId>& ended);
  // Brings speeds and next_end() up to date after begin() and take_ended().
  void solve(double now);
  bool changed() const { return !touched_.empty() || !unsolved_.empty(); }
  double next_end() const { return agenda_.first_time(); }

 private:
  using GroupId = Agenda::Entry;

  struct Use {
    ResourceId resource;
    std::uint32_t position;  // among the resource's users
    double amount;
    double modelled_speed;  // what the resource's model allows, if it has one
    Standing standing;
  };

  struct Member {
    double goal;  // the group's progress at which it ends
    ActivityId activity;
    bool operator<(const Member& other) const { return goal > other.goal; }  // the heap's top ends first
  };

  // Activities with equal demands have one speed, so any number of them cost the solver as much as one.
  struct Group {
    Buffer<Use> uses;
    Buffer<Member> members;  // a heap
    double full_speed = 0;
    double lone_speed = 0;  // what the capacities allow one member alone
    double top_speed = 0;   // lone_speed, or less if a model says so
    double speed = 0;
    double progress = 0;  // the work that a member there from the start had done by `since`
    double since = 0;
    bool touched = false;

    double size() const { return static_cast<double>(std::ssize(members)); }
  };

  struct User {
    GroupId group;
    std::uint32_t use;
    double amount;
  };

  struct Resource {
    double capacity;
    std::shared_ptr<const SlowdownModel> model;
    Buffer<User> users;
    double level = kInfinity;
    double load = 0;  // at its users' present speeds
    bool queued = false;

    // Under the default law. Otherwise it has room for what changed, and needs no solving.
    bool sets_speeds() const { return level < kInfinity || load > capacity; }
    void fall_idle() {
      users.clear();
      level = kInfinity;
      load = 0;
    }
  };

  // A group on the resource that is finding its level.
  struct Claim {
    double amount;  // of all its members
    double limit;   // the speed that everything else allows it
  };

  GroupId group_for(double now, double full_speed, std::span<const Demand> demands);
  GroupId open_group(double now, double full_speed, std::span<const Demand> demands);
  void close_group(GroupId id, double last_members);
  void abandon_groups();
  void count_members(const Group& group, const Use& use, double change);
  void touch(Group& group, GroupId id, double now);
  void enqueue(ResourceId id);
  double allowed_speed(const Group& group) const;
  void set_speed(GroupId id, double speed, ResourceId cause, double now);
  double level_for_claims(double capacity, double at_least) const;
  void find_level(ResourceId id, double now);
  void ask_model(ResourceId id, double now);

  std::vector<Resource> resources_;
  std::vector<Group> groups_;  // kept between runs for their buffers
  Agenda agenda_;              // groups by when their first member ends
  Buffer<GroupId> touched_;
  Buffer<ResourceId> unsolved_;
  Buffer<Claim> claims_;
  Buffer<Usage> model_users_;
  Buffer<double> model_speeds_;
};

}  // namespace canopy::traversal

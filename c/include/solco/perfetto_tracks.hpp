// The texts, flows and tracks of solco_perfetto.hpp. Include that instead.
#ifndef SOLCO_PERFETTO_TRACKS_HPP
#define SOLCO_PERFETTO_TRACKS_HPP

#include <unistd.h>

#include <initializer_list>

#include "../solco.hpp"

#if __has_attribute(unavailable)
#define SOLCO_LEFT_OUT_(advice) __attribute__((unavailable("solco: " advice)))
#else
#define SOLCO_LEFT_OUT_(advice) __attribute__((deprecated("solco: " advice)))
#endif

namespace perfetto {
// It keeps these apart from the real SDK's symbols, which another part of the program may have.
inline namespace SOLCO_VARIANT_ {

// solco copies each text, so the two kinds differ only in how they are made. Null shows as in solco.h.
class StaticString {
 public:
  constexpr StaticString(const char *text) : text_(text == nullptr ? "None" : text) {}
  constexpr operator std::string_view() const { return text_; }

 private:
  std::string_view text_;
};

class DynamicString {
 public:
  constexpr explicit DynamicString(const char *text) : text_(text == nullptr ? "None" : text) {}
  constexpr explicit DynamicString(std::string_view text) : text_(text) {}
  constexpr DynamicString(const char *text, std::size_t bytes)
      : text_(text == nullptr ? std::string_view("None") : std::string_view(text, bytes)) {}
  constexpr operator std::string_view() const { return text_; }

 private:
  std::string_view text_;
};

template <bool is_terminating>
struct FlowOptions {
  static solco_arg Global(std::uint64_t id) { return is_terminating ? solco_flow_end(id) : solco_flow(id); }
  // The process id is the one number that all modules of a process agree on.
  static solco_arg ProcessScoped(std::uint64_t id) {
    return Global(id ^ (static_cast<std::uint64_t>(getpid()) * 0x9e3779b97f4a7c15U));
  }
  static solco_arg FromPointer(const void *pointer) {
    return ProcessScoped(reinterpret_cast<std::uintptr_t>(pointer));
  }
};
using Flow = FlowOptions<false>;
using TerminatingFlow = FlowOptions<true>;

// A plain value, which may be constexpr. It holds its ancestors' names and its own, each ended by a NUL.
class Track {
 public:
  constexpr explicit Track(std::uint64_t id) : Track(id, Track()) {}
  constexpr Track(std::uint64_t id, const Track &parent) : Track(parent) {
    char digits[20] = {};
    std::size_t first = sizeof digits;
    for (std::uint64_t rest = id; rest != 0 || first == sizeof digits; rest /= 10) {
      digits[--first] = static_cast<char>('0' + rest % 10);
    }
    descend("Track ", {digits + first, sizeof digits - first}, id);
  }
  static constexpr Track Global(std::uint64_t id) {
    Track track(id);
    track.mix(1);
    return track;
  }
  static Track FromPointer(const void *pointer) { return FromPointer(pointer, Track()); }
  static Track FromPointer(const void *pointer, const Track &parent) {
    return {reinterpret_cast<std::uintptr_t>(pointer), parent};
  }
  SOLCO_LEFT_OUT_("name a track with NamedTrack") void Serialize() const;
  SOLCO_LEFT_OUT_("use a NamedTrack") static Track ThreadScoped(const void *pointer);

  // What TRACE_EVENT_END finds its slice by.
  std::uint64_t uuid = 0xcbf29ce484222325U;

  // The track as solco knows it.
  solco::Track solco_track_() const {
    solco::Track track(bytes_ == 0 ? "process" : path_);
    for (std::size_t next = after(0); next < bytes_; next = after(next))
      track = solco::Track(path_ + next, track);
    return track;
  }

 protected:
  constexpr Track() = default;
  constexpr Track(std::string_view name, std::uint64_t id, const Track &parent) : Track(parent) {
    descend("", name, id);
  }

 private:
  constexpr void mix(std::uint64_t value) {
    uuid = (uuid ^ value) * 0x9e3779b97f4a7c15U;
    uuid ^= uuid >> 32U;
  }

  // A path that does not fit is cut, but all of it counts for the uuid.
  constexpr void descend(std::string_view prefix, std::string_view name, std::uint64_t id) {
    const char end = 0;
    for (const std::string_view part : {prefix, name, std::string_view(&end, 1)}) {
      for (const char letter : part) {
        mix(static_cast<unsigned char>(letter));
        if (bytes_ < sizeof path_ - 1) path_[bytes_++] = letter;
      }
    }
    mix(id);
  }

  std::size_t after(std::size_t start) const { return start + std::string_view(path_ + start).size() + 1; }

  char path_[256] = {};
  std::size_t bytes_ = 0;
};

struct ProcessTrack : Track {
  static constexpr ProcessTrack Current() { return {}; }

 private:
  constexpr ProcessTrack() : Track() {}
};

struct NamedTrack : Track {
  constexpr explicit NamedTrack(StaticString name, std::uint64_t id = 0,
                                const Track &parent = ProcessTrack::Current())
      : Track(name, id, parent) {}
  constexpr explicit NamedTrack(DynamicString name, std::uint64_t id = 0,
                                const Track &parent = ProcessTrack::Current())
      : Track(name, id, parent) {}
};

class CounterTrack {
 public:
  enum Unit { UNIT_UNSPECIFIED, UNIT_TIME_NS, UNIT_COUNT, UNIT_SIZE_BYTES };

  // Like the SDK's, it refers to its name and its unit, and does not copy them.
  template <class Name>
  constexpr explicit CounterTrack(const Name &name, const Track &parent = ProcessTrack::Current())
      : name_(text_of(name)), parent_(parent) {}
  template <class Name>
  constexpr CounterTrack(const Name &name, const char *unit, const Track &parent = ProcessTrack::Current())
      : name_(text_of(name)), unit_(unit), parent_(parent) {}
  template <class Name>
  constexpr CounterTrack(const Name &name, Unit unit, const Track &parent = ProcessTrack::Current())
      : CounterTrack(name, name_of(unit), parent) {}

  constexpr CounterTrack set_unit(Unit unit) const { return set_unit_name(name_of(unit)); }
  constexpr CounterTrack set_unit_name(const char *unit) const {
    return {DynamicString(name_), unit, parent_};
  }
  SOLCO_LEFT_OUT_("multiply the values instead") CounterTrack set_unit_multiplier(std::int64_t) const;
  SOLCO_LEFT_OUT_("record the running total instead") CounterTrack set_is_incremental(bool = true) const;

  template <class Value, class Time>
  void solco_record_(solco_site *site, const Value &value, const Time &time) const {
    const auto record = [&](const auto &...options) {
      const solco_arg name = solco::detail::run_time_name<false>(name_);
      if (unit_ == nullptr) return solco::detail::counter(site, name, value, time, options...);
      return solco::detail::counter(site, name, value, time, solco_unit(unit_), options...);
    };
    parent_.uuid == ProcessTrack::Current().uuid ? record() : record(parent_.solco_track_());
  }

 private:
  static constexpr std::string_view text_of(StaticString name) { return name; }
  static constexpr std::string_view text_of(DynamicString name) { return name; }
  static constexpr const char *name_of(Unit unit) {
    if (unit == UNIT_TIME_NS) return "ns";
    if (unit == UNIT_COUNT) return "count";
    return unit == UNIT_SIZE_BYTES ? "bytes" : nullptr;
  }

  std::string_view name_;
  const char *unit_ = nullptr;
  Track parent_;
};

}  // namespace SOLCO_VARIANT_
}  // namespace perfetto

#endif

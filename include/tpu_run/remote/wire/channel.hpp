#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>

#include "tpu_run/os/error.hpp"
#include "tpu_run/os/json.hpp"

namespace tpu_run {

/// One message. Both ends are the same build, so there is nothing to negotiate.
struct Frame {
  enum class Kind : std::uint8_t {
    // To a host.
    open,     ///< Which ticket this conversation is about.
    offer,    ///< The source and inputs follow, as entries.
    start,    ///< The job, secrets included.
    orders,   ///< Go, stop or abort.
    mirror,   ///< What the mirror holds follows, as entries.
    release,  ///< All has been fetched.
    // From a host.
    state,
    setup_output,
    error,
    // Either way, about the files of one folder.
    file,    ///< An entry: `number` is its size, and `body` its digest if known.
    folder,  ///< An entry, or one to make.
    other,   ///< An entry that is neither, or a link to make.
    data,    ///< Bytes of a file, from the offset `number`.
    record,  ///< A whole small file, to put in place at the next end.
    remove,
    end,  ///< Of a list or of a pass. From a host, `number` is 1 for the last pass.
  };
  Kind kind = Kind::end;
  std::string name;
  std::string body;
  std::uint64_t number = 0;
  /// 0 on all but a file's last piece.
  std::int64_t modified_us = 0;
  bool executable = false;

  /// For what we send, which need not be UTF-8 and must arrive as typed.
  static Frame packed(Kind kind, const Json& value);
  [[nodiscard]] Json unpacked() const { return Json::from_cbor(body); }
  /// For what a host sends, which may be anything.
  [[nodiscard]] Json json() const { return parse_json(body, "the host's answer"); }
};

/// The other end is gone, or we were told to leave.
class ConnectionLost : public std::runtime_error {
 public:
  ConnectionLost() : std::runtime_error("the connection was lost") {}
};

/// Frames over two descriptors. Every call may throw ConnectionLost.
class Channel {
 public:
  Channel(int in, int out) : in_(in), out_(out) {}

  /// Once `fd` is readable, nothing waits any more.
  void leave_on(int fd) { leave_fd_ = fd; }

  /// Buffered until flush(), or until we wait for an answer.
  void send(const Frame& frame);
  void send_bytes(std::string_view bytes);
  void flush();

  /// Nothing after `seconds`, or once `wake_fd` is readable. An error frame is thrown as Error.
  std::optional<Frame> receive(double seconds, int wake_fd = -1);
  Frame receive();
  Frame expect(Frame::Kind kind);
  /// For the plain text that comes before the first frame. Nothing after `seconds`.
  std::optional<std::string> receive_line(double seconds);

 private:
  bool read_more(double until, int wake_fd);
  std::optional<Frame> take_frame();

  int in_;
  int out_;
  int leave_fd_ = -1;
  std::string outgoing_;
  std::string incoming_;
  std::size_t taken_ = 0;
};

Error nonsense_from_other_end();

}  // namespace tpu_run

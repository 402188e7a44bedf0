#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <iomanip>
#include <map>
#include <random>
#include <sstream>

#include "tpu_run/launch/metrics/line_splitter.hpp"
#include "tpu_run/launch/metrics/reader.hpp"

namespace tpu_run::metrics {
namespace {

using namespace std::string_literals;
using std::to_string;
using testing::HasSubstr;
using Texts = std::vector<std::string>;
using Losses = std::map<std::int64_t, double>;

/// A reader, and its readings as `step name=value ...`.
struct Job {
  explicit Job(const Options& options)
      : reader(options, [this](const Reading& reading) { record(reading); }) {}

  void record(const Reading& reading) {
    std::ostringstream text;
    text << reading.step;
    for (const auto& [name, value] : reading.values) {
      text << ' ' << name << '=' << value;
      if (name == "loss") losses[reading.step] = value;
    }
    readings.push_back(text.str());
    position = std::max(position, reading.step);
  }
  Job& out(std::string_view bytes) {
    reader.feed(Stream::out, bytes);
    return *this;
  }
  Job& err(std::string_view bytes) {
    reader.feed(Stream::err, bytes);
    return *this;
  }
  Job& finish() {
    reader.finish();
    return *this;
  }

  Texts readings;
  Losses losses;
  std::int64_t position = 0;
  Reader reader;
};

Options preset(const std::string& name, std::int64_t resume_step = 0) {
  return {name, "", resume_step};
}

Options pattern(const std::string& text, std::int64_t resume_step = 0) {
  return {"", text, resume_step};
}

Texts read(const Options& options, std::string_view output) {
  return Job(options).out(output).finish().readings;
}

std::string refusal(const Options& options) {
  try {
    const Job job(options);
  } catch (const std::invalid_argument& error) {
    return error.what();
  }
  return "accepted";
}

const std::string kStepAndLoss = R"(step (?P<step>\S+).* loss (?P<loss>\S+))";

TEST(MetricsOptions, RefusalsNameTheCause) {
  EXPECT_THAT(refusal(preset("kerass")), HasSubstr("\"kerass\"; the presets are flax, hugg"));
  EXPECT_THAT(refusal(pattern("(?P<loss>")), HasSubstr("missing )"));
  EXPECT_THAT(refusal(pattern(R"(loss (\S+))")), HasSubstr("no named group"));
  EXPECT_THAT(refusal({"keras", kStepAndLoss, 0}), HasSubstr("not both"));
  EXPECT_EQ(preset_names(), (Texts{"flax", "huggingface", "keras", "maxtext", "torch-xla"}));
}

TEST(MetricsPattern, ReadsNumbersAndSkipsTheRest) {
  EXPECT_EQ(read(pattern(kStepAndLoss),
                 "step 1 loss 2.5e-3\nstep 2 loss NaN\nstep 3 loss -inf\nstep 4 loss high\n"
                 "step x loss 1\nstep 99999999999999999999 loss 1\nstep 5 loss +7"),
            (Texts{"1 loss=0.0025", "2 loss=nan", "3 loss=-inf", "4", "5 loss=7"}));
}

TEST(MetricsPattern, CountsMatchesFromTheResumeStep) {
  Job job(pattern(R"(loss (?P<loss>\S+))", 40));
  job.err("loss 3\nloss unknown\nloss 3\n");
  EXPECT_EQ(job.readings, (Texts{"41 loss=3", "42 loss=3"}));
  EXPECT_FALSE(job.reader.counting().absolute);
}

TEST(MetricsLines, SurviveRedrawsColoursAndBinary) {
  EXPECT_EQ(
      read(pattern(kStepAndLoss),
           "\rstep 1 loss 9\rstep 1 loss 9\b\b\bstep \x1b[1;32m2\x1b[0m \xff\xc3 lo\0ss 8\r\n"s),
      (Texts{"1 loss=9", "2 loss=8"}));
}

TEST(MetricsLines, StreamsDoNotMix) {
  Job job(pattern(kStepAndLoss));
  job.out("step 1 loss 0.").err("7\n").out("5\n");
  EXPECT_EQ(job.readings, Texts{"1 loss=0.5"});
}

TEST(MetricsLines, OneByteOverTheLimitIsSkippedWhole) {
  const auto line = [](std::string text, std::size_t size) {
    text.resize(size, ' ');
    return text + "\n";
  };
  EXPECT_EQ(read(pattern(kStepAndLoss),
                 line("step 1 loss 1", kMaxLineBytes + 1) + line("step 2 loss 2", kMaxLineBytes)),
            Texts{"2 loss=2"});
}

std::string xla(const std::string& device, int epoch, int step, const std::string& loss) {
  return "| Training Device=" + device + " Epoch=" + to_string(epoch) + " Step=" + to_string(step) +
         " Loss=" + loss + " Rate=8.00 GlobalRate=7.00 Time=09:10:11";
}

const std::string kXlaOutput = xla("xla:0/10", 1, 0, "9.0") + xla("xla:0/0", 1, 0, "4.0") + "\n\n" +
                               xla("xla:0/0", 1, 10, "3.0") + "\n" + xla("xla:0/1", 1, 10, "9.0") +
                               "\n| Test Device=xla:0/0 Step=70 Epoch=1 Time=09:10:12\n" +
                               xla("xla:0/0", 2, 0, "inf") + "\n";

TEST(MetricsTorchXla, FollowsRankZeroAcrossEpochs) {
  EXPECT_EQ(
      read(preset("torch-xla"), kXlaOutput),
      (Texts{"1 epoch=1 loss=4 rate=8 global_rate=7", "11 epoch=1 loss=3 rate=8 global_rate=7",
             "12 epoch=2 loss=inf rate=8 global_rate=7"}));
}

TEST(MetricsTorchXla, ResumesAboveTheCheckpointWhetherOrNotStepsRestart) {
  EXPECT_EQ(Job(preset("torch-xla", 50)).out(xla("xla:0", 3, 0, "1") + "\n").position, 51);
  EXPECT_EQ(Job(preset("torch-xla", 50)).out(xla("xla:0", 3, 60, "1") + "\n").position, 61);
}

const std::string kMaxTextOutput =
    "I0304 09:10:11.000001 7 metric_logger.py:9] completed step: 0, seconds: 31.5, loss: 9.5\n"
    "completed step: 0, seconds: 31.9, loss: 9.5\n"
    "Completed eval step: 40, seconds: 0.1, running loss=3.0\n"
    "completed profiler activation/deactivation step: 1, lm_loss: 2.0, loss: nan\n";

TEST(MetricsMaxText, CountsFromZeroAndOnce) {
  Job job(preset("maxtext"));
  EXPECT_EQ(job.err(kMaxTextOutput).readings,
            (Texts{"1 seconds=31.5 loss=9.5", "2 lm_loss=2 loss=nan"}));
  EXPECT_EQ(job.reader.counting().checkpoint_offset, 1);
}

const std::string kCluOutput =
    "INFO:absl:[0] parameters=1200\n"
    "I0304 09:10:11.000001 7 logging_writer.py:48] [50] steps_per_sec=2, train_loss=1.5\n"
    "[50] collection=eval loss=2.5\n[50] Got images: {'x': (1, 2)}.\n"
    "[75] eval_loss=2.25, seconds=3\nepoch:  1, train_loss: 1.4\n[100] loss=nan, step=7\n";

TEST(MetricsFlax, ReadsCluAndKeepsEvaluationApart) {
  Job job(preset("flax"));
  EXPECT_EQ(job.err(kCluOutput).readings,
            (Texts{"50 steps_per_sec=2 loss=1.5", "50 eval_loss=2.5", "100 loss=nan"}));
  EXPECT_TRUE(job.reader.counting().absolute);
}

TEST(MetricsFlax, CountsEpochsWhereThereAreNoSteps) {
  Job job(preset("flax", 2));
  job.err("INFO:absl:epoch:  3, train_loss: 0.5, test_loss: 0.75\neval epoch: 9, loss: 8\n")
      .out("epoch:  3, train_loss: 0.5, test_loss: 0.75\ntrain epoch: 4, loss: 0.25\n");
  EXPECT_EQ(job.readings, (Texts{"3 epoch=3 loss=0.5 test_loss=0.75", "4 epoch=4 loss=0.25"}));
  EXPECT_FALSE(job.reader.counting().absolute);
}

/// A Keras bar through the given drawings, each a count and its values.
std::string keras_bar(const std::vector<std::pair<std::string, std::string>>& drawings) {
  std::string text;
  for (const auto& [count, values] : drawings) {
    text += std::string(text.empty() ? 0 : 60, '\b') + "\r\x1b[1m" + count +
            "\x1b[0m \x1b[32m━━\x1b[0m \x1b[1m0s\x1b[0m 9ms/step" + values + "  ";
  }
  return text + "\n";
}

const std::string kEvaluate = keras_bar({{"1/4", " - loss: 7.0"}, {"4/4", " - loss: 7.0"}});
const std::string kKerasOutput =
    kEvaluate + "Epoch 1/2\n" +
    keras_bar({{"1/4", " - loss: 2.0"}, {"4/4", " - loss: 1.5 - val_loss: 1.25"}}) + "Epoch 2/2\n" +
    keras_bar({{"1/1", ""}}) + keras_bar({{"4/4", " - loss: 2.5000e-04"}}) + kEvaluate;

TEST(MetricsKeras, CountsFitAndNotEvaluateOrPredict) {
  Job job(preset("keras"));
  EXPECT_EQ(
      job.out(kKerasOutput).readings,
      (Texts{"1 loss=2 epoch=1", "4 loss=1.5 val_loss=1.25 epoch=1", "8 loss=0.00025 epoch=2"}));
  EXPECT_TRUE(job.reader.counting().reports_last_step);
}

TEST(MetricsKeras, ResumesAtItsEpochOrAboveTheCheckpoint) {
  const std::string line = "30/30 - 1s - 9ms/step - loss: nan\n";
  Job continued(preset("keras", 60));
  EXPECT_EQ(continued.out("Epoch 3/5\n" + line + line).readings, Texts{"90 loss=nan epoch=3"});
  EXPECT_TRUE(continued.reader.counting().absolute);
  Job restarted(preset("keras", 45));
  EXPECT_EQ(restarted.out("Epoch 1/5\n" + line).position, 75);
  EXPECT_FALSE(restarted.reader.counting().absolute);
}

TEST(MetricsKeras, LearnsTheLengthOfAGenerator) {
  const std::string first = keras_bar({{"  2/Unknown", " - loss: 3"}, {"5/5", " - loss: 2"}});
  Job job(preset("keras"));
  job.out("Epoch 1/2\n" + first + "Epoch 2/2\n" + keras_bar({{"1/5", " - loss: 1"}}));
  EXPECT_EQ(job.losses, (Losses{{2, 3}, {5, 2}, {6, 1}}));
}

TEST(MetricsKeras, KnowsASingleEpochByItsValidation) {
  EXPECT_EQ(read(preset("keras"), kEvaluate + "6/6 - 0s - 1ms/step - loss: 1 - val_loss: 2\n"),
            Texts{"6 loss=1 val_loss=2 epoch=1"});
}

/// What a Trainer prints over 60 steps, 20 to an epoch. The loss at each step is 100 more than it.
struct Trainer {
  int resume_step = 0;
  int log_every = 5;
  int evaluate_every = 0;
  int print_every = 0;  ///< The script's own `print`.
  int write_every = 0;  ///< The script's own `tqdm.write`.
  bool evaluates_outside_training = false;
  bool old_release = false;
  bool killed = false;

  std::string out;
  std::string err;
  Losses losses;

  static std::string bar(int step, int total = 60) {
    return "\r " + to_string(100 * step / total) + "%|██ | " + to_string(step) + "/" +
           to_string(total) + (step == 0 ? " [00:00<?, ?it/s]" : " [00:01<00:02,  9.00it/s]");
  }
  static std::string wipe() { return "\r" + std::string(40, ' ') + "\r"; }

  [[nodiscard]] std::string dict(const std::string& name, int step) const {
    std::ostringstream text;
    const std::string quote = old_release ? "" : "'";
    text << std::setprecision(4) << "{'" << name << "': " << quote << 100 + step << quote
         << ", 'epoch': " << quote << step / 20.0 << quote << "}\n";
    return text.str();
  }
  void write(const std::string& text, int step) {
    out += text;
    err += wipe() + bar(step);
  }
  void evaluate_alone(const std::string& result) {
    err += bar(0, 90) + bar(90, 90) + "\n";
    out += result;
  }
  void take_step(int step) {
    const auto due = [&](int every) { return every > 0 && step % every == 0; };
    if (step % 3 == 0) err += bar(step);  // The bar is not drawn at every step.
    if (due(print_every)) out += "a note\n";
    if (due(write_every)) write("a note\n", step);
    if (due(log_every)) {
      write(dict("loss", step), step);
      losses[step] = 100 + step;
    }
    if (due(evaluate_every)) {
      err += "\n" + bar(0) + "\x1b[A\n" + bar(60) + "\x1b[A\n" + wipe() + "\x1b[A";
      write(dict("eval_loss", step), step);
      err += "\n" + bar(60) + "\x1b[A\n\r    \x1b[A";
    }
  }
  Trainer& train() {
    err += "\rMap: 100%|██| 900/900 [00:01<00:00, 800 examples/s]\n";
    if (evaluates_outside_training) evaluate_alone("{'eval_loss': 3.25, 'epoch': 0}\n");
    err += bar(0);
    for (int step = resume_step + 1; step <= (killed ? 45 : 60); ++step) take_step(step);
    if (killed) return *this;
    write(dict("train_runtime", 60), 60);
    err += bar(60) + "\n";
    if (evaluates_outside_training) evaluate_alone(dict("eval_loss", 60));
    return *this;
  }
};

/// Feeds both streams in pieces of random size. `out_share` is how often it is stdout's turn.
void feed_in_pieces(Job& job, std::string_view out, std::string_view err, unsigned seed,
                    double out_share) {
  std::mt19937 random(seed);
  const std::size_t largest = std::size_t{1} << (seed % 10);
  while (!out.empty() || !err.empty()) {
    const bool from_out =
        err.empty() || (!out.empty() && std::bernoulli_distribution(out_share)(random));
    std::string_view& rest = from_out ? out : err;
    const std::string_view piece = rest.substr(0, 1 + random() % largest);
    job.reader.feed(from_out ? Stream::out : Stream::err, piece);
    rest.remove_prefix(piece.size());
  }
  job.finish();
}

TEST(MetricsHuggingFace, PairsLossesWithStepsInAnyInterleaving) {
  std::vector<Trainer> trainers{
      {},
      {.resume_step = 22},
      {.log_every = 0, .evaluates_outside_training = true},
      {.log_every = 1, .old_release = true},
      {.evaluate_every = 7, .evaluates_outside_training = true},
      {.evaluate_every = 10, .killed = true},
      {.print_every = 1},
      {.log_every = 15, .print_every = 1, .killed = true},
      {.write_every = 1},
      {.write_every = 4},
      {.write_every = 19, .evaluates_outside_training = true},
  };
  for (std::size_t index = 0; index < trainers.size(); ++index) {
    const Trainer& trainer = trainers[index].train();
    for (unsigned seed = 0; seed < 70; ++seed) {
      SCOPED_TRACE("trainer " + to_string(index) + ", seed " + to_string(seed));
      Job job(preset("huggingface", trainer.resume_step));
      feed_in_pieces(job, trainer.out, trainer.err, seed, (seed % 7) / 6.0);
      ASSERT_EQ(job.losses, trainer.losses);
      ASSERT_EQ(job.position, trainer.killed ? 45 : 60);
      ASSERT_TRUE(job.reader.counting().reports_last_step);
    }
  }
}

TEST(MetricsHuggingFace, ReadsItsBarAsItIsDrawn) {
  Job job(preset("huggingface"));
  job.err(Trainer::bar(0) + Trainer::bar(2) + Trainer::wipe() + Trainer::bar(5));
  EXPECT_EQ(job.position, 0) << "nothing shows yet that this bar is training";
  job.out("{'loss': nan, 'grad_norm': 'inf', 'epoch': 0.25}\n").err(Trainer::bar(6));
  EXPECT_EQ(job.readings, (Texts{"5 loss=nan grad_norm=inf epoch=0.25", "6"}));
}

TEST(MetricsHuggingFace, ReportsBeforeTheEndDespiteOtherOutput) {
  for (Trainer trainer : {Trainer{.evaluates_outside_training = true, .killed = true},
                          Trainer{.print_every = 1, .killed = true}}) {
    trainer.train();
    EXPECT_EQ(Job(preset("huggingface")).err(trainer.err).out(trainer.out).losses, trainer.losses);
  }
}

TEST(MetricsHuggingFace, ShowsAResumeThatStartedOver) {
  const Trainer trainer = Trainer{}.train();
  EXPECT_EQ(Job(preset("huggingface", 40)).out(trainer.out).err(trainer.err).losses,
            trainer.losses);
}

TEST(MetricsHuggingFace, CountsLogsWithoutABarAndSaysSo) {
  Job job(preset("huggingface", 10));
  job.out(Trainer{.resume_step = 10, .log_every = 30, .evaluate_every = 20}.train().out).finish();
  EXPECT_EQ(job.losses, (Losses{{11, 130}, {12, 160}}));
  EXPECT_FALSE(job.reader.counting().absolute);
  EXPECT_FALSE(job.reader.counting().reports_last_step);
}

std::string merged_trainer_output() {
  const Trainer trainer;
  return "hello\n" + Trainer::bar(0) + Trainer::wipe() + "a note\n" + Trainer::bar(2) +
         Trainer::wipe() + trainer.dict("loss", 4) + Trainer::bar(4) + Trainer::wipe() +
         trainer.dict("loss", 8) + Trainer::bar(8) + Trainer::bar(9) + "\n" + Trainer::bar(50) +
         "\x1b[A" + Trainer::bar(11);
}

TEST(MetricsHuggingFace, ReadsMergedStreams) {
  EXPECT_EQ(read(preset("huggingface"), merged_trainer_output()),
            (Texts{"4 loss=104 epoch=0.2", "8 loss=108 epoch=0.4", "9", "11"}));
}

TEST(MetricsProperty, AnyCuttingOfDamagedOutputGivesTheSameReadings) {
  const std::vector<std::pair<Options, std::string>> samples{
      {preset("flax"), kCluOutput},
      {preset("huggingface"), merged_trainer_output()},
      {preset("keras"), kKerasOutput},
      {preset("maxtext"), kMaxTextOutput},
      {preset("torch-xla"), kXlaOutput},
      {pattern(kStepAndLoss), "step 1 loss 1.5e-2\rstep \x1b[1m22\x1b[0m loss 33\r\nstep 3 loss 4"},
  };
  const Texts damage{"\0"s,  "\xff",  "\r",     "\n",          "\b",
                     "\x1b", "\x1b[", "\x1b[A", "99999999999", std::string(kMaxLineBytes, 'x')};
  for (const auto& [options, sample] : samples) {
    ASSERT_FALSE(read(options, sample).empty());
    for (unsigned seed = 0; seed < 200; ++seed) {
      std::mt19937 random(seed);
      std::string output = sample;
      for (unsigned count = random() % 4; count > 0; --count) {
        const std::size_t place = random() % sample.size();
        output.insert(place, damage[random() % damage.size()]);
      }
      Job job(options);
      feed_in_pieces(job, output, "", seed, 1);
      ASSERT_EQ(job.readings, read(options, output)) << options.preset << ", seed " << seed;
    }
  }
}

}  // namespace
}  // namespace tpu_run::metrics

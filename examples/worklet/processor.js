// Runs on the audio thread, which gives it 128 frames at a time.
class Overdrive extends AudioWorkletProcessor {
  constructor({ processorOptions }) {
    super();
    this.code = new WebAssembly.Instance(processorOptions.module).exports;
    this.code.start();
    this.dry = new Float32Array(this.code.memory.buffer, this.code.input(), 128);
    this.wet = new Float32Array(this.code.memory.buffer, this.code.output(), 128);
  }

  process([input], [output]) {
    for (let channel = 0; channel < input.length; channel++) {
      this.dry.set(input[channel]);
      this.code.process(channel);
      output[channel].set(this.wet);
    }
    return true;
  }
}

registerProcessor("overdrive", Overdrive);

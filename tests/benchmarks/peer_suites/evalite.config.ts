export default { maxConcurrency: 64 };
